#include "provider/verbs/queues/queue_pair.hpp"

#include "dat/common/status.hpp"

namespace dapple::verbs {

QueuePair::QueuePair(IaResources& ia, const ChannelSpec& spec, const QpAttributes& init,
                     Timer& state_check)
    : health(state_check),
      requests(spec.owner.requests, health, ProtectionDomain::of(spec.zone), spec.request_depth),
      receives(spec.owner.receives, health, ProtectionDomain::of(spec.zone),
               spec.shared_queue != nullptr ? 0 : spec.receive_depth),
      ia_(ia),
      owner_(spec.owner),
      domain_(ProtectionDomain::of(spec.zone)),
      subscription_(ia.async, state_check) {
    const ibv_qp_cap granted = create(spec);
    if (const int problem = modify(init); problem != 0) {
        fail_to_create("initialise a queue pair", problem, DAT_RESOURCE_TEP);
    }
    if (srq_attachment_) srq_attachment_->route(number(), receives);
    requests.attach(*qp_, granted.max_send_wr);
    receives.attach(*qp_, granted.max_recv_wr);
}

QueuePair::~QueuePair() {
    if (!qp_) return;
    // The connection was never started, so the core takes its cookies back. Some devices flush the
    // receives when the queue pair is destroyed, and those completions must be ignored.
    receives.abandon();
    destroy();
}

ibv_qp_cap QueuePair::create(const ChannelSpec& spec) {
    const uint32_t deepest = ia_.device.max_queue_entries();
    ibv_qp_init_attr wanted{};
    wanted.qp_context = static_cast<AsyncEventHandler*>(this);
    wanted.qp_type = IBV_QPT_RC;
    wanted.cap.max_send_wr = std::min(spec.request_depth + requests.own_slots(), deepest);
    wanted.cap.max_send_sge = spec.request_segments;
    send_cq_.emplace(ia_.completions_of(owner_.requests), wanted.cap.max_send_wr);
    wanted.send_cq = send_cq_->cq();

    Completions& arrivals = ia_.completions_of(owner_.receives);
    if (spec.shared_queue != nullptr && owner_.receives.events() != nullptr) {
        srq_attachment_.emplace(static_cast<SharedReceiveQueue&>(*spec.shared_queue), arrivals);
        wanted.srq = srq_attachment_->srq();
    } else {
        wanted.cap.max_recv_wr = std::min(spec.receive_depth, deepest);
        wanted.cap.max_recv_sge = spec.receive_segments;
        own_receive_cq_.emplace(arrivals, wanted.cap.max_recv_wr);
    }
    wanted.recv_cq = receive_cq().cq();
    qp_ = domain_.create_queue_pair(wanted);
    return wanted.cap;
}

const Completions::Reservation& QueuePair::receive_cq() const noexcept {
    return srq_attachment_ ? srq_attachment_->reservation() : *own_receive_cq_;
}

void QueuePair::on_async_event(ibv_event_type type) noexcept {
    if (type == IBV_EVENT_COMM_EST) {
        early_arrival_ = true;
        health.schedule_check();
    } else if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        last_wqe_reached_ = true;
        health.note_halt();
    } else if (type == IBV_EVENT_QP_FATAL && expects_fatal_event_) {
        health.note_halt();
    } else {
        health.note_fault(ibv_event_type_str(type));
    }
}

bool QueuePair::device_works() const noexcept {
    return !ia_.async.device_lost() && !send_cq_->failed() && !receive_cq().failed();
}

void QueuePair::check_device() noexcept {
    if (!device_works()) health.note_fault("the device or a completion queue failed");
}

void QueuePair::refill() noexcept {
    requests.refill(owner_.lock, request_completions());
    receives.refill(owner_.lock, receive_cq().completions());
}

void QueuePair::start_flush() noexcept {
    if (ia_.device.quirks().fatal_event_at_flush) {
        // An event that was raised before the flush is a real fault.
        ia_.async.dispatch_pending();
        expects_fatal_event_ = true;
    }
    {
        // Soft-RoCE flushes only the receives that are there when the state changes.
        const std::lock_guard guard(owner_.lock);
        receives.stop();
    }
    // This fails on an iWARP connection that is already closing, which flushes by itself.
    change_state(*qp_, IBV_QPS_ERR);
    {
        const std::lock_guard guard(owner_.lock);
        requests.stop();
    }
    refill();
}

bool QueuePair::all_reported() const noexcept {
    // A receive taken from an SRQ completes before IBV_EVENT_QP_LAST_WQE_REACHED, so that event is
    // awaited, except on iWARP, because siw never raises it.
    const bool holds_shared = srq_attachment_ && !last_wqe_reached_ && !ia_.device.is_iwarp();
    return requests.all_reported() && receives.all_reported() && !holds_shared;
}

// Some drivers discard a queue pair's completions when it is destroyed, so they are collected
// first.
bool QueuePair::poll_flush() noexcept {
    ia_.async.dispatch_pending();
    collect();
    return all_reported() || !device_works();
}

// Only its own completion tells what became of a request, so requests are always awaited.
bool QueuePair::may_end_when_quiet() const noexcept {
    return requests.all_reported() && state_of(*qp_) != IBV_QPS_RTS;
}

void QueuePair::collect() noexcept {
    request_completions().collect();
    Completions& arrivals = receive_cq().completions();
    if (&arrivals != &request_completions()) arrivals.collect();
}

void QueuePair::destroy() noexcept {
    unreported_succeeded_ = ia_.device.quirks().silent_after_close && device_works();
    if (requests.has_bound_windows()) domain_.detach_windows_from(requests);
    qp_.reset();
    // Some drivers leave a destroyed queue pair's completions in the CQ. They point to this object,
    // so they are collected now.
    collect();
    srq_attachment_.reset();
    own_receive_cq_.reset();
    send_cq_.reset();
}

void QueuePair::flush() noexcept {
    requests.flush(unreported_succeeded_);
    receives.flush();
}

}  // namespace dapple::verbs
