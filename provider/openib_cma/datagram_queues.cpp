#include "provider/openib_cma/datagram_queues.hpp"

#include "dat/common/status.hpp"
#include "provider/openib_cma/memory.hpp"
#include "provider/openib_cma/posted_ring.hpp"
#include "provider/openib_cma/status_map.hpp"

namespace dapple::verbs {
namespace {

// How long a device gets to finish or flush its work. One that works takes microseconds.
constexpr std::chrono::seconds device_patience(1);

struct AddressHandle final : Destination {
    std::unique_ptr<ibv_ah, Deleter<ibv_destroy_ah>> handle;
    Mailbox mailbox;
};

// One direction's posted work. All of it is signalled, so each completion is that of the oldest.
class PostedWork final : Sink, NonCopyable {
public:
    PostedWork(WorkQueue& work, uint32_t depth, Timer& review)
        : work_(work), ring_(depth), review_(review) {
        ticket_.sink = this;
    }

    // Under the endpoint's lock. `post` gives the work to the device, and returns an errno.
    template <typename Post>
    DAT_RETURN submit(Cookie& cookie, Post&& post) noexcept {
        ring_.push(cookie);
        const int problem = stopped_ ? 0 : post(ticket_.id());
        if (problem == 0) [[likely]]
            return DAT_SUCCESS;
        ring_.undo_push();
        review_.start();
        const DAT_RETURN code = code_of_refusal(problem);
        return code != DAT_SUCCESS ? code : error(DAT_INVALID_STATE);
    }

    // Under the endpoint's lock: later work only waits for flush().
    void stop() noexcept {
        stopped_ = true;
        ring_.seal();
    }
    bool settled() const noexcept { return ring_.settled(); }
    void flush() noexcept { ring_.flush(work_); }

private:
    void complete(const ibv_wc& completion, EventQueue& held) noexcept override {
        Cookie& cookie = ring_.pop();
        if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
            review_.start();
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
    Timer& review_;
    Ticket ticket_{};
    bool stopped_ = false;
};

// A key with its top bit set is privileged, and in a work request means "the queue pair's own".
uint32_t random_queue_key() { return random_value<uint32_t>() >> 2 | 1U << 30; }

class DatagramQueuePair final : public DatagramQueues, AsyncTarget {
public:
    DatagramQueuePair(Nic& nic, const ChannelSpec& spec)
        : nic_(nic),
          owner_(spec.owner),
          domain_(Domain::of(spec.zone)),
          review_(nic.owner.reactor, [this] { review(); }),
          subscription_(nic.async, review_),
          sends_(spec.owner.requests, spec.request_depth, review_),
          receives_(spec.owner.receives, spec.receive_depth, review_),
          send_seat_(nic.completions_of(spec.owner.requests), spec.request_depth),
          receive_seat_(nic.completions_of(spec.owner.receives), spec.receive_depth) {
        create(spec);
        if (const int problem = activate(); problem != 0) {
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
            return ibv_post_send(qp_.get(), &send_, &refused);
        });
    }

    void abort(CloseReason reason) noexcept override {
        if (!qp_) return;
        {
            const std::lock_guard guard(owner_.lock);
            sends_.stop();
            receives_.stop();
        }
        // A send waits for no peer, so those that were posted are let out.
        if (reason == CloseReason::disconnected) await(sends_);
        change_state(*qp_, IBV_QPS_ERR);
        // Drivers discard a queue pair's completions when it is destroyed; others leave them.
        await(sends_);
        await(receives_);
        qp_.reset();
        collect();
        const std::lock_guard guard(owner_.lock);
        sends_.flush();
        receives_.flush();
        owner_.closed(reason, {});
    }

private:
    void create(const ChannelSpec& spec) {
        ibv_qp_init_attr wanted{};
        wanted.qp_context = static_cast<AsyncTarget*>(this);
        wanted.qp_type = IBV_QPT_UD;
        wanted.send_cq = send_seat_.cq();
        wanted.recv_cq = receive_seat_.cq();
        wanted.cap.max_send_wr = spec.request_depth;
        wanted.cap.max_recv_wr = spec.receive_depth;
        wanted.cap.max_send_sge = spec.request_segments;
        wanted.cap.max_recv_sge = spec.receive_segments;
        qp_ = domain_.create_queue_pair(wanted);
        mailbox_ = {qp_->qp_num, random_queue_key()};
        send_.opcode = IBV_WR_SEND;
    }

    // Returns an errno.
    int activate() {
        // rdma_cm knows the partition of the IA's address.
        const CmId id = nic_.cm.create_id(nullptr, RDMA_PS_UDP);
        ibv_qp_attr attributes{};
        attributes.qp_state = IBV_QPS_INIT;
        int mask = 0;
        if (!bind_source(*id, nic_.device.address(), false) ||
            rdma_init_qp_attr(id.get(), &attributes, &mask) != 0) {
            return errno;
        }
        attributes.qkey = mailbox_.key;
        int problem = ibv_modify_qp(qp_.get(), &attributes, mask | IBV_QP_QKEY);
        if (problem == 0) problem = change_state(*qp_, IBV_QPS_RTR);
        if (problem == 0) problem = change_state(*qp_, IBV_QPS_RTS, IBV_QP_SQ_PSN);
        return problem;
    }

    bool device_answers() const noexcept {
        return !nic_.async.device_lost() && !send_seat_.failed() && !receive_seat_.failed();
    }

    void collect() noexcept {
        send_seat_.completions().collect();
        receive_seat_.completions().collect();
    }

    void await(const PostedWork& work) noexcept {
        const Clock::time_point deadline = Clock::now() + device_patience;
        for (Backoff backoff; !work.settled(); backoff.pause()) {
            const bool last = Clock::now() >= deadline || !device_answers();
            collect();
            if (last) return;
        }
    }

    void on_async_event(ibv_event_type) noexcept override { review_.start(); }

    // After a failed send, only the send queue has stopped, and it can be started again.
    void review() noexcept {
        if (!qp_) return;
        const ibv_qp_state state = device_answers() ? state_of(*qp_) : IBV_QPS_UNKNOWN;
        if (state == IBV_QPS_RTS) return;
        if (state == IBV_QPS_SQE && change_state(*qp_, IBV_QPS_RTS) == 0) return;
        if (!nic_.async.device_lost()) {
            log::warning("a datagram queue pair on %s has failed; see its last completions",
                         nic_.device.name());
        }
        abort(CloseReason::broken);
    }

    Nic& nic_;
    ChannelOwner& owner_;
    Domain& domain_;
    Timer review_;
    AsyncEvents::Subscription subscription_;
    PostedWork sends_;
    PostedWork receives_;
    Completions::Seat send_seat_;
    Completions::Seat receive_seat_;
    QpHandle qp_;  // null once aborted
    Mailbox mailbox_;
    ibv_send_wr send_{};
};

}  // namespace

std::unique_ptr<DatagramQueues> create_datagram_queues(Nic& nic, const ChannelSpec& spec) {
    return std::make_unique<DatagramQueuePair>(nic, spec);
}

std::unique_ptr<Destination> create_destination(Zone& zone, ibv_ah_attr path, Mailbox mailbox) {
    auto address = std::make_unique<AddressHandle>();
    address->mailbox = mailbox;
    address->handle.reset(ibv_create_ah(Domain::of(zone).pd(), &path));
    if (!address->handle) fail_to_create("create an address handle", errno, DAT_RESOURCE_DEVICE);
    return address;
}

}  // namespace dapple::verbs
