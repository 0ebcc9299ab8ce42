#include "provider/openib_cma/queue_pair.hpp"

#include "dat/common/status.hpp"

namespace dapple::verbs {
namespace {

// How long a device gets to flush. One that works takes microseconds, but siw never flushes what
// was posted after the connection ended, so on iWARP this much is often spent.
constexpr std::chrono::milliseconds flush_patience(1000);
constexpr std::chrono::milliseconds iwarp_flush_patience(20);

}  // namespace

QueuePair::QueuePair(Nic& nic, const ChannelSpec& spec, rdma_cm_id& id, Timer& review)
    : health(review),
      requests(spec.owner.requests, health, Domain::of(spec.zone), spec.request_depth),
      receives(spec.owner.receives, health, Domain::of(spec.zone),
               spec.shared_queue != nullptr ? 0 : spec.receive_depth),
      nic_(nic),
      owner_(spec.owner),
      domain_(Domain::of(spec.zone)),
      subscription_(nic.async, review) {
    create(spec);
    if (const int problem = move_to(IBV_QPS_INIT, id, nullptr); problem != 0) {
        fail_to_create("initialise a queue pair", problem, DAT_RESOURCE_TEP);
    }
    if (membership_) membership_->route(number(), receives);
    requests.attach(qp_.get());
    receives.attach(qp_.get());
}

QueuePair::~QueuePair() {
    if (!qp_) return;
    // It was never started. Some devices flush its receives as it goes.
    receives.abandon();
    destroy();
}

void QueuePair::create(const ChannelSpec& spec) {
    ibv_qp_init_attr wanted{};
    wanted.qp_context = static_cast<AsyncTarget*>(this);
    wanted.qp_type = IBV_QPT_RC;
    wanted.cap.max_send_wr = RequestQueue::slots_for(spec.request_depth, nic_.device);
    wanted.cap.max_send_sge = spec.request_segments;
    request_seat_.emplace(nic_.completions_of(owner_.requests), wanted.cap.max_send_wr);
    wanted.send_cq = request_seat_->cq();

    Completions& arrivals = nic_.completions_of(owner_.receives);
    if (spec.shared_queue != nullptr && owner_.receives.events() != nullptr) {
        membership_.emplace(static_cast<SharedReceives&>(*spec.shared_queue), arrivals);
        wanted.srq = membership_->srq();
    } else {
        wanted.cap.max_recv_wr = spec.receive_depth;
        wanted.cap.max_recv_sge = spec.receive_segments;
        own_receive_seat_.emplace(arrivals, spec.receive_depth);
    }
    wanted.recv_cq = receive_seat().cq();
    qp_ = domain_.create_queue_pair(wanted);
}

const Completions::Seat& QueuePair::receive_seat() const noexcept {
    return membership_ ? membership_->seat() : *own_receive_seat_;
}

int QueuePair::move_to(ibv_qp_state state, rdma_cm_id& id, const rdma_conn_param* reply) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (rdma_init_qp_attr(&id, &attributes, &mask) != 0) return errno;
    if (reply != nullptr) {
        attributes.max_dest_rd_atomic = reply->responder_resources;
        attributes.max_rd_atomic = reply->initiator_depth;
    }
    // rdma_cm leaves this at 0, which makes a Send that beats its receive wait 655 ms.
    constexpr uint8_t retry_after_640_us = 12;
    attributes.min_rnr_timer = retry_after_640_us;
    // rdma_cm derives the label from the two ports, which our connections share. Without one,
    // drivers spread RoCE's UDP source ports by queue pair number.
    if (nic_.device.is_roce()) attributes.ah_attr.grh.flow_label = 0;
    return ibv_modify_qp(qp_.get(), &attributes, mask);
}

int QueuePair::activate(rdma_cm_id& id, const rdma_conn_param* reply) noexcept {
    // INIT again, since the access rights are known only now.
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        if (const int problem = move_to(state, id, reply); problem != 0) return problem;
    }
    return 0;
}

void QueuePair::on_async_event(ibv_event_type type) noexcept {
    if (type == IBV_EVENT_COMM_EST) {
        early_arrival_ = true;
        health.request_review();
    } else if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        last_receive_taken_ = true;
        health.note_halt();
    } else {
        health.note_fault(ibv_event_type_str(type));
    }
}

bool QueuePair::device_answers() const noexcept {
    return !nic_.async.device_lost() && !request_seat_->failed() && !receive_seat().failed();
}

void QueuePair::examine() noexcept {
    if (!device_answers()) health.note_fault("the device or a completion queue failed");
}

void QueuePair::shut_down() noexcept {
    {
        // Soft-RoCE flushes only the receives that are there when the state changes.
        const std::lock_guard guard(owner_.lock);
        receives.stop();
    }
    // An iWARP connection that is closing refuses, and flushes by itself.
    change_state(*qp_, IBV_QPS_ERR);
    {
        const std::lock_guard guard(owner_.lock);
        // Unsignalled requests that had succeeded are not flushed. The fence is, and so tells.
        if (!requests.idle()) requests.post_fence();
        requests.stop();
    }
    await_flush();
    silence_is_success_ = nic_.device.is_iwarp() && device_answers();
    if (requests.has_bound_windows()) domain_.part_windows_from(requests);
    destroy();
}

bool QueuePair::settled() const noexcept {
    // A shared receive in progress comes back before "last WQE reached", which siw never reports.
    const bool holds_shared = membership_ && !last_receive_taken_ && !nic_.device.is_iwarp();
    return requests.settled() && receives.settled() && !holds_shared;
}

// Drivers discard a queue pair's completions when it is destroyed, so they are taken first.
void QueuePair::await_flush() noexcept {
    const Clock::time_point deadline =
        Clock::now() + (nic_.device.is_iwarp() ? iwarp_flush_patience : flush_patience);
    for (Backoff backoff;; backoff.pause()) {
        const bool late = Clock::now() >= deadline;
        nic_.async.dispatch_pending();
        collect();
        if (settled() || late || !device_answers()) return;
    }
}

void QueuePair::collect() noexcept {
    request_completions().collect();
    Completions& arrivals = receive_seat().completions();
    if (&arrivals != &request_completions()) arrivals.collect();
}

void QueuePair::destroy() noexcept {
    qp_.reset();
    // Other drivers leave them in the CQ, where none may outlive this object.
    collect();
    membership_.reset();
    own_receive_seat_.reset();
    request_seat_.reset();
}

void QueuePair::flush() noexcept {
    requests.flush(silence_is_success_);
    receives.flush();
}

}  // namespace dapple::verbs
