// A reliable connected (RC) queue pair, from its creation to its destruction. Its methods run under
// the control lock.
#pragma once

#include <optional>

#include "provider/verbs/ia_resources.hpp"
#include "provider/verbs/queues/receive_queue.hpp"
#include "provider/verbs/queues/request_queue.hpp"
#include "provider/verbs/queues/shared_receive_queue.hpp"

namespace dapple::verbs {

class QueuePair final : AsyncEventHandler, NonCopyable {
public:
    // Creates the queue pair and moves it to INIT with `init`, so that it accepts receives.
    // `state_check` is started whenever something happens that the connection must act on.
    QueuePair(IaResources& ia, const ChannelSpec& spec, const QpAttributes& init,
              Timer& state_check);
    ~QueuePair();

    uint32_t number() const noexcept { return qp_->qp_num; }
    bool shares_receives() const noexcept { return srq_attachment_.has_value(); }
    Completions& request_completions() const noexcept { return send_cq_->completions(); }
    Completions& receive_completions() const noexcept { return receive_cq().completions(); }

    // Calls ibv_modify_qp, and returns its errno.
    int modify(QpAttributes attributes) noexcept {
        return ibv_modify_qp(qp_.get(), &attributes.values, attributes.mask);
    }

    // Returns true, once, if data has arrived before the handshake's last message.
    bool take_early_arrival() noexcept { return std::exchange(early_arrival_, false); }
    // Delivers the completions in both of the queue pair's CQs.
    void collect() noexcept;
    // Passes on the work that has been waiting for room in the device's queues.
    void refill() noexcept;
    // Records a fault in `health` if the device or one of the CQs has failed.
    void check_device() noexcept;
    bool in_error_state() const noexcept { return state_of(*qp_) == IBV_QPS_ERR; }

    // ---- The steps of closing, in order

    // Moves the queue pair to the error state, in which the device flushes its work.
    void start_flush() noexcept;
    // Delivers what the device has flushed so far. Returns whether nothing more will come.
    bool poll_flush() noexcept;
    // Returns whether the device has stopped, and owes only what flush() can supply.
    bool may_end_when_quiet() const noexcept;
    void destroy() noexcept;
    // Completes the work that the device did not report. It runs under the endpoint's lock.
    void flush() noexcept;

    Health health;
    RequestQueue requests;
    ReceiveQueue receives;

private:
    ibv_qp_cap create(const ChannelSpec& spec);
    void on_async_event(ibv_event_type type) noexcept override;
    const Completions::Reservation& receive_cq() const noexcept;
    bool device_works() const noexcept;
    bool all_reported() const noexcept;

    IaResources& ia_;
    ChannelOwner& owner_;
    ProtectionDomain& domain_;
    AsyncEvents::Subscription subscription_;
    std::optional<Completions::Reservation> send_cq_;
    std::optional<Completions::Reservation> own_receive_cq_;
    std::optional<SharedReceiveQueue::Attachment> srq_attachment_;
    QpHandle qp_;
    bool early_arrival_ = false;
    bool last_wqe_reached_ = false;
    bool expects_fatal_event_ = false;
    bool unreported_succeeded_ = false;
};

}  // namespace dapple::verbs
