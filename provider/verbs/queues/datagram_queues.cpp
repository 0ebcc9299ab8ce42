#include "provider/verbs/queues/datagram_queues.hpp"

#include "dat/common/status.hpp"
#include "provider/verbs/memory.hpp"
#include "provider/verbs/queues/flush_wait.hpp"
#include "provider/verbs/queues/posted_ring.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs {
namespace {

struct AddressHandle final : Destination {
    std::unique_ptr<ibv_ah, Deleter<ibv_destroy_ah>> handle;
    Mailbox mailbox;
};

// The send or receive queue of a UD queue pair. All its work requests are signalled, so each
// completion belongs to the oldest.
class PostedWork final : CompletionHandler, NonCopyable {
public:
    PostedWork(WorkQueue& work, uint32_t depth, Timer& state_check)
        : work_(work), ring_(depth), state_check_(state_check) {
        context_.handler = this;
    }

    // Runs under the endpoint's lock. `post` gives the work request to the device and returns an
    // errno.
    template <typename Post>
    DAT_RETURN submit(Cookie& cookie, Post&& post) noexcept {
        ring_.push(cookie);
        const int problem = stopped_ ? 0 : post(context_.id());
        if (problem == 0) [[likely]]
            return DAT_SUCCESS;
        ring_.undo_push();
        state_check_.start();
        const DAT_RETURN code = code_of_refusal(problem);
        return code != DAT_SUCCESS ? code : error(DAT_INVALID_STATE);
    }

    // Runs under the endpoint's lock. Work that is posted afterwards is only kept for flush().
    void stop() noexcept {
        stopped_ = true;
        ring_.stop();
    }
    bool all_reported() const noexcept { return ring_.all_reported(); }
    void flush() noexcept { ring_.flush(work_); }

private:
    void complete(const ibv_wc& completion, EventQueue& held) noexcept override {
        Cookie& cookie = ring_.pop();
        if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
            state_check_.start();
            work_.fail(cookie, to_dat(completion.status), &held);
        } else if (cookie.opcode == Opcode::send_datagram) {
            work_.complete(cookie, &held);
        } else {
            const uint32_t length = completion.byte_len - routing_header_size;
            work_.complete(cookie, ReceiveResult{Opcode::receive_datagram, length}, &held);
        }
    }

    WorkQueue& work_;
    PostedRing ring_;
    Timer& state_check_;
    WrContext context_{};
    bool stopped_ = false;
};

// The Q_Key's top bit stays clear. A key with that bit is privileged, and in a work request it
// means "use the queue pair's own key".
uint32_t random_queue_key() { return random_value<uint32_t>() >> 2 | 1U << 30; }

class DatagramQueuePair final : public DatagramQueues, AsyncEventHandler {
public:
    DatagramQueuePair(IaResources& ia, const ChannelSpec& spec, const QpAttributes& init)
        : ia_(ia),
          owner_(spec.owner),
          domain_(ProtectionDomain::of(spec.zone)),
          state_check_(ia.owner.reactor, [this] { check_state(); }),
          subscription_(ia.async, state_check_),
          sends_(spec.owner.requests, spec.request_depth, state_check_),
          receives_(spec.owner.receives, spec.receive_depth, state_check_),
          send_cq_(ia.completions_of(spec.owner.requests), spec.request_depth),
          receive_cq_(ia.completions_of(spec.owner.receives), spec.receive_depth) {
        create(spec);
        if (const int problem = activate(init); problem != 0) {
            fail_to_create("start a datagram queue pair", problem, DAT_RESOURCE_TEP);
        }
    }

    Mailbox mailbox() const noexcept override { return mailbox_; }

    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override {
        return receives_.submit(cookie, [&](uint64_t id) {
            ibv_recv_wr request{id, nullptr, as_gather_list(segments),
                                static_cast<int>(segments.size())};
            ibv_recv_wr* refused = nullptr;
            return ibv_post_recv(qp_.get(), &request, &refused);
        });
    }

    DAT_RETURN post_send(Cookie& cookie, Segments segments,
                         const Destination& to) noexcept override {
        const auto& address = static_cast<const AddressHandle&>(to);
        return sends_.submit(cookie, [&](uint64_t id) {
            send_.wr_id = id;
            send_.sg_list = as_gather_list(segments);
            send_.num_sge = static_cast<int>(segments.size());
            send_.send_flags = IBV_SEND_SIGNALED;
            if (domain_.fits_inline(cookie.length)) {
                send_.send_flags |= IBV_SEND_INLINE;
            }
            if (cookie.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG)) {
                send_.send_flags |= IBV_SEND_SOLICITED;
            }
            send_.wr.ud = {address.handle.get(), address.mailbox.number, address.mailbox.key};
            ibv_send_wr* refused = nullptr;
            return post_send_(qp_.get(), &send_, &refused);
        });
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
        const bool last_poll = flush_wait_.expired() || !device_works();
        collect();
        if (state_ == State::flushing) {
            return last_poll || (sends_.all_reported() && receives_.all_reported());
        }
        if (last_poll || sends_.all_reported()) start_flush();
        return false;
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

    void create(const ChannelSpec& spec) {
        ibv_qp_init_attr wanted{};
        wanted.qp_context = static_cast<AsyncEventHandler*>(this);
        wanted.qp_type = IBV_QPT_UD;
        wanted.send_cq = send_cq_.cq();
        wanted.recv_cq = receive_cq_.cq();
        wanted.cap.max_send_wr = spec.request_depth;
        wanted.cap.max_recv_wr = spec.receive_depth;
        wanted.cap.max_send_sge = spec.request_segments;
        wanted.cap.max_recv_sge = spec.receive_segments;
        qp_ = domain_.create_queue_pair(wanted);
        mailbox_ = {qp_->qp_num, random_queue_key()};
        send_.opcode = IBV_WR_SEND;
    }

    // Moves the queue pair through INIT and RTR to RTS. Returns an errno.
    int activate(QpAttributes init) noexcept {
        init.values.qkey = mailbox_.key;
        int problem = ibv_modify_qp(qp_.get(), &init.values, init.mask | IBV_QP_QKEY);
        if (problem == 0) problem = change_state(*qp_, IBV_QPS_RTR);
        if (problem == 0) problem = change_state(*qp_, IBV_QPS_RTS, IBV_QP_SQ_PSN);
        return problem;
    }

    bool device_works() const noexcept {
        return !ia_.async.device_lost() && !send_cq_.failed() && !receive_cq_.failed();
    }

    void collect() noexcept {
        send_cq_.completions().collect();
        receive_cq_.completions().collect();
    }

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
        const ibv_qp_state state = device_works() ? state_of(*qp_) : IBV_QPS_UNKNOWN;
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
    const SendPoster post_send_{ia_.device};
    Timer state_check_;
    AsyncEvents::Subscription subscription_;
    PostedWork sends_;
    PostedWork receives_;
    Completions::Reservation send_cq_;
    Completions::Reservation receive_cq_;
    QpHandle qp_;
    State state_ = State::open;
    CloseReason close_reason_ = CloseReason::disconnected;
    FlushWait flush_wait_{ia_.owner.reactor};
    Mailbox mailbox_;
    ibv_send_wr send_{};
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
