// A reliable queue pair from its creation to its end. Under the control lock.
#pragma once

#include <optional>

#include "provider/openib_cma/nic.hpp"
#include "provider/openib_cma/receive_queue.hpp"
#include "provider/openib_cma/request_queue.hpp"
#include "provider/openib_cma/shared_receives.hpp"

namespace dapple::verbs {

class QueuePair final : AsyncTarget, NonCopyable {
public:
    // `review` is started whenever something happens that the owner must act on. The queue pair
    // then takes receives.
    QueuePair(Nic& nic, const ChannelSpec& spec, rdma_cm_id& id, Timer& review);
    ~QueuePair();

    uint32_t number() const noexcept { return qp_->qp_num; }
    bool shares_receives() const noexcept { return membership_.has_value(); }
    Completions& request_completions() const noexcept { return request_seat_->completions(); }

    // Makes it ready to receive and send on the path that rdma_cm has found, with the read depths
    // of `reply` if this side accepts. Returns an errno.
    int activate(rdma_cm_id& id, const rdma_conn_param* reply) noexcept;

    // Whether data has arrived ahead of the handshake's last message. True once.
    bool take_early_arrival() noexcept { return std::exchange(early_arrival_, false); }
    // Delivers what has completed, in both directions.
    void collect() noexcept;
    // Brings `health` up to date with the device and the CQs.
    void examine() noexcept;
    bool in_error_state() const noexcept { return state_of(*qp_) == IBV_QPS_ERR; }

    // Stops the device's work and destroys the queue pair, delivering all that the device reports.
    void shut_down() noexcept;
    // After shut_down(), under the endpoint's lock: completes everything else.
    void flush() noexcept;

    Health health;
    RequestQueue requests;
    ReceiveQueue receives;

private:
    void create(const ChannelSpec& spec);
    int move_to(ibv_qp_state state, rdma_cm_id& id, const rdma_conn_param* reply) noexcept;
    void on_async_event(ibv_event_type type) noexcept override;
    const Completions::Seat& receive_seat() const noexcept;
    bool device_answers() const noexcept;
    bool settled() const noexcept;
    void await_flush() noexcept;
    void destroy() noexcept;

    Nic& nic_;
    ChannelOwner& owner_;
    Domain& domain_;
    AsyncEvents::Subscription subscription_;
    std::optional<Completions::Seat> request_seat_;
    std::optional<Completions::Seat> own_receive_seat_;
    std::optional<SharedReceives::Membership> membership_;
    QpHandle qp_;
    bool early_arrival_ = false;
    bool last_receive_taken_ = false;
    bool silence_is_success_ = false;
};

}  // namespace dapple::verbs
