#include "provider/verbs/queues/datagram_queues.hpp"

#include "dat/common/status.hpp"
#include "provider/verbs/memory.hpp"
#include "provider/verbs/queues/device_queue.hpp"
#include "provider/verbs/queues/flush_wait.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs {
namespace {

struct AddressHandle final : Destination {
    std::unique_ptr<ibv_ah, Deleter<ibv_destroy_ah>> handle;
    Mailbox mailbox;
};

// The send or receive queue of a UD queue pair. All its work requests are signalled, so each
// completion belongs to the oldest.
template <typename Wr>
class PostedWork final : public DeviceQueue<Wr>, CompletionHandler {
public:
    PostedWork(WorkQueue& work, uint32_t depth, Health& health)
        : DeviceQueue<Wr>(depth, health), work_(work), health_(health) {
        context_.handler = this;
        this->request().wr_id = context_.id();
    }

    // Posts request() with these segments, under the endpoint's lock. Work that is posted after
    // stop() is only kept for flush().
    DAT_RETURN submit(Cookie& cookie, Segments segments) noexcept {
        this->request().sg_list = as_gather_list(segments);
        this->request().num_sge = static_cast<int>(segments.size());
        this->ring.push(cookie);
        // A send cannot wait for room, since its address handle may be freed after the post.
        const int problem =
            std::is_same_v<Wr, ibv_send_wr>
                ? this->post_now([&](ibv_qp&) { return this->give(this->request()); })
                : this->post();
        if (problem == 0 || this->stopped()) [[likely]]
            return DAT_SUCCESS;
        this->ring.undo_push();
        health_.schedule_check();
        const DAT_RETURN code = code_of_refusal(problem);
        return code != DAT_SUCCESS ? code : error(DAT_INVALID_STATE);
    }

    bool all_reported() const noexcept { return this->ring.all_reported(); }
    void flush() noexcept { this->ring.flush(work_); }

private:
    void complete(const ibv_wc& completion, EventQueue& held) noexcept override {
        Cookie& cookie = this->ring.pop();
        this->note_completions();
        if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
            health_.schedule_check();
            work_.fail(cookie, to_dat(completion.status), &held);
        } else if (cookie.opcode == Opcode::send_datagram) {
            work_.complete(cookie, &held);
        } else {
            const uint32_t length = completion.byte_len - routing_header_size;
            work_.complete(cookie, ReceiveResult{Opcode::receive_datagram, length}, &held);
        }
    }

    WorkQueue& work_;
    Health& health_;
    WrContext context_{};
};

class DatagramQueuePair final : public DatagramQueues, AsyncEventHandler {
public:
    DatagramQueuePair(IaResources& ia, const ChannelSpec& spec, const QpAttributes& init)
        : ia_(ia),
          owner_(spec.owner),
          domain_(ProtectionDomain::of(spec.zone)),
          state_check_(ia.owner.reactor, [this] { check_state(); }),
          subscription_(ia.async, state_check_),
          sends_(spec.owner.requests, spec.request_depth, health_),
          receives_(spec.owner.receives, spec.receive_depth, health_),
          send_cq_(ia.completions_of(spec.owner.requests), device_depth(spec.request_depth)),
          receive_cq_(ia.completions_of(spec.owner.receives), device_depth(spec.receive_depth)) {
        create(spec);
        mailbox_.key = init.values.qkey;
        if (const int problem = start_datagram_qp(*qp_, init); problem != 0) {
            fail_to_create("start a datagram queue pair", problem, DAT_RESOURCE_TEP);
        }
    }

    Mailbox mailbox() const noexcept override { return mailbox_; }

    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override {
        return receives_.submit(cookie, segments);
    }

    DAT_RETURN post_send(Cookie& cookie, Segments segments,
                         const Destination& to) noexcept override {
        const auto& address = static_cast<const AddressHandle&>(to);
        ibv_send_wr& send = sends_.request();
        send.send_flags = IBV_SEND_SIGNALED;
        if (domain_.fits_inline(segments, cookie.length)) send.send_flags |= IBV_SEND_INLINE;
        if (cookie.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG)) send.send_flags |= IBV_SEND_SOLICITED;
        send.wr.ud = {address.handle.get(), address.mailbox.number, address.mailbox.key};
        return sends_.submit(cookie, segments);
    }

    void abort(CloseReason reason) noexcept override {
        start_close(reason);
        check_state();
    }

    void await_closed() noexcept override {
        if (!is_closing()) return;
        flush_wait_.wait_unlocked([this] { return poll_close(); });
        if (state_ != State::closed) finish_close();
    }

private:
    enum class State : uint8_t { open, draining, flushing, closed };

    bool is_closing() const noexcept { return state_ != State::open && state_ != State::closed; }

    void start_close(CloseReason reason) noexcept {
        if (state_ != State::open) return;
        close_reason_ = reason;
        {
            const std::lock_guard guard(owner_.lock);
            sends_.stop();
            receives_.stop();
        }
        refill();
        if (reason != CloseReason::disconnected) return start_flush();
        // A UD send never waits for its peer, so the posted sends are allowed to finish.
        state_ = State::draining;
        flush_wait_.start();
    }

    void start_flush() noexcept {
        state_ = State::flushing;
        change_state(*qp_, IBV_QPS_ERR);
        flush_wait_.start();
    }

    // Returns whether the wait for the device is over.
    bool poll_close() noexcept {
        if (state_ == State::closed) return true;
        using enum FlushWait::Outcome;
        const bool draining = state_ == State::draining;
        const auto outcome = flush_wait_.poll(owner_, [&] {
            const bool failed = !device_works();
            collect();
            return failed || (sends_.all_reported() && (draining || receives_.all_reported()));
        });
        if (draining) {
            if (outcome == over) start_flush();
            return false;
        }
        return outcome == over ||
               (outcome == quiet && sends_.all_reported() && state_of(*qp_) != IBV_QPS_RTS);
    }

    // Some drivers discard a queue pair's completions when it is destroyed, and others leave them
    // in the CQ, so the CQs are polled both before and after.
    void finish_close() noexcept {
        state_ = State::closed;
        qp_.reset();
        collect();
        const std::lock_guard guard(owner_.lock);
        sends_.flush();
        receives_.flush();
        owner_.closed(close_reason_, {});
    }

    uint32_t device_depth(uint32_t depth) const noexcept {
        return std::min(depth, ia_.device.max_queue_entries());
    }

    void create(const ChannelSpec& spec) {
        ibv_qp_init_attr wanted{};
        wanted.qp_context = static_cast<AsyncEventHandler*>(this);
        wanted.qp_type = IBV_QPT_UD;
        wanted.send_cq = send_cq_.cq();
        wanted.recv_cq = receive_cq_.cq();
        wanted.cap.max_send_wr = device_depth(spec.request_depth);
        wanted.cap.max_recv_wr = device_depth(spec.receive_depth);
        wanted.cap.max_send_sge = spec.request_segments;
        wanted.cap.max_recv_sge = spec.receive_segments;
        qp_ = domain_.create_queue_pair(wanted);
        mailbox_.number = qp_->qp_num;
        sends_.attach(*qp_, ia_.device.send_function(), wanted.cap.max_send_wr);
        receives_.attach(*qp_, ia_.device.receive_function(), wanted.cap.max_recv_wr);
        sends_.request().opcode = IBV_WR_SEND;
    }

    bool device_works() const noexcept {
        return !ia_.async.device_lost() && !send_cq_.failed() && !receive_cq_.failed();
    }

    void collect() noexcept {
        send_cq_.completions().collect();
        receive_cq_.completions().collect();
    }

    void refill() noexcept { receives_.refill(owner_.lock, receive_cq_.completions()); }

    void on_async_event(ibv_event_type) noexcept override { state_check_.start(); }

    void check_state() noexcept {
        if (state_ == State::open) recover_or_close();
        if (!is_closing() || flush_wait_.has_waiter()) return;
        if (poll_close()) return finish_close();
        state_check_.start(flush_wait_.poll_delay());
    }

    // A failed send stops only the send queue (the SQE state), which can be restarted. Any other
    // state but RTS ends the endpoint.
    void recover_or_close() noexcept {
        refill();
        const bool usable = device_works() && !health_.halted();
        const ibv_qp_state state = usable ? state_of(*qp_) : IBV_QPS_UNKNOWN;
        if (state == IBV_QPS_RTS) return;
        if (state == IBV_QPS_SQE && change_state(*qp_, IBV_QPS_RTS) == 0) return;
        if (!ia_.async.device_lost()) {
            log::warning("a datagram queue pair on %s has failed; see its last completions",
                         ia_.device.name());
        }
        start_close(CloseReason::broken);
    }

    IaResources& ia_;
    ChannelOwner& owner_;
    ProtectionDomain& domain_;
    Timer state_check_;
    Health health_{state_check_};
    AsyncEvents::Subscription subscription_;
    PostedWork<ibv_send_wr> sends_;
    PostedWork<ibv_recv_wr> receives_;
    Completions::Reservation send_cq_;
    Completions::Reservation receive_cq_;
    QpHandle qp_;
    State state_ = State::open;
    CloseReason close_reason_ = CloseReason::disconnected;
    FlushWait flush_wait_{ia_.owner.reactor};
    Mailbox mailbox_;
};

}  // namespace

std::unique_ptr<DatagramQueues> create_datagram_queues(IaResources& ia, const ChannelSpec& spec,
                                                       const QpAttributes& init) {
    return std::make_unique<DatagramQueuePair>(ia, spec, init);
}

std::unique_ptr<Destination> create_destination(Zone& zone, ibv_ah_attr path, Mailbox mailbox) {
    auto address = std::make_unique<AddressHandle>();
    address->mailbox = mailbox;
    address->handle.reset(ibv_create_ah(ProtectionDomain::of(zone).pd(), &path));
    if (!address->handle) fail_to_create("create an address handle", errno, DAT_RESOURCE_DEVICE);
    return address;
}

}  // namespace dapple::verbs
