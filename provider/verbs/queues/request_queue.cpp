#include "provider/verbs/queues/request_queue.hpp"

#include <algorithm>

#include "dat/common/status.hpp"
#include "provider/verbs/window.hpp"

namespace dapple::verbs {
namespace {

constexpr uint32_t longest_signal_interval = 64;

uint32_t rebind_slots_for(uint32_t depth, const Device& device) noexcept {
    return device.capabilities().endpoint_windows ? std::min(depth, RequestQueue::max_rebinds) : 0;
}

}  // namespace

RequestQueue::RequestQueue(WorkQueue& work, Health& health, const ProtectionDomain& domain,
                           uint32_t depth)
    : work_(work),
      health_(health),
      domain_(domain),
      queue_(depth, health),
      rebind_slots_(rebind_slots_for(depth, domain.device())),
      // siw completes later requests ahead of a Read, so their completions do not show that the
      // Read is done. On iWARP every Read is therefore signalled.
      read_flags_(domain.device().is_iwarp() ? unsigned{IBV_SEND_SIGNALED} : 0) {}

void RequestQueue::attach(ibv_qp& qp, uint32_t slots) {
    const uint32_t device_depth = slots - own_slots();
    queue_.attach(qp, domain_.device().send_function(), device_depth);
    queue_.request().num_sge = 1;
    until_signal_ = signal_interval_ = std::clamp(device_depth / 4, 1U, longest_signal_interval);
}

// ---- Posting

DAT_RETURN RequestQueue::post(Cookie& cookie, Segments segments,
                              const Operands* operands) noexcept {
    if (cookie.opcode == Opcode::bind) {
        has_bound_windows_ = true;
        return MemoryWindow::of(*operands->window).post(cookie, *this);
    }
    // The driver checks only the segment limit of a Send. A Read beyond its own, lower limit would
    // fail the queue pair.
    if (cookie.opcode == Opcode::read &&
        segments.size() > domain_.device().capabilities().read_segments) {
        return bad_argument(2);
    }
    const int problem = try_post(cookie, cookie.opcode, segments, operands);
    DAT_RETURN code = DAT_SUCCESS;
    if (problem != 0) code = handle_post_error(problem);
    queue_.request().num_sge = 1;
    return code;
}

ibv_send_wr RequestQueue::empty_write() noexcept {
    ibv_send_wr request{};
    request.opcode = IBV_WR_RDMA_WRITE;
    request.sg_list = as_gather_list({});
    request.wr.rdma.rkey = placeholder_key;
    return request;
}

// A window's request is always signalled, so that its outcome is known when the connection ends.
DAT_RETURN RequestQueue::post_local(Cookie& cookie, ibv_send_wr request,
                                    ibv_send_wr* before) noexcept {
    if (before != nullptr && invalidations_.outstanding >= rebind_slots_) {
        return error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    }
    request.send_flags = IBV_SEND_SIGNALED | (flags_of(cookie) & IBV_SEND_FENCE);
    request.wr_id = record(cookie, request.send_flags);
    const int problem = queue_.post_now([&](ibv_qp&) {
        if (before == nullptr) return queue_.give(request);
        before->wr_id = invalidations_.context.id();
        before->send_flags = request.send_flags;
        before->next = &request;
        ++invalidations_.outstanding;
        const int refusal = queue_.give(*before);
        if (refusal != 0 && queue_.refused() == before) --invalidations_.outstanding;
        return refusal;
    });
    return result_of(problem);
}

DAT_RETURN RequestQueue::post_bind(Cookie& cookie, ibv_mw& window,
                                   const ibv_mw_bind_info& info) noexcept {
    const unsigned flags = IBV_SEND_SIGNALED | (flags_of(cookie) & IBV_SEND_FENCE);
    ibv_mw_bind bind{.wr_id = record(cookie, flags), .send_flags = flags, .bind_info = info};
    const int problem =
        queue_.post_now([&](ibv_qp& qp) { return ibv_bind_mw(&qp, &window, &bind); });
    return result_of(problem);
}

// A marker has a slot of its own, and so goes ahead of the requests that are held.
void RequestQueue::post_marker(Marker& marker) noexcept {
    if (queue_.stopped() || marker.outstanding.exchange(true)) return;
    marker.context.position = static_cast<uint32_t>(queue_.device_tail());
    ibv_send_wr request = empty_write();
    request.wr_id = marker.context.id();
    request.send_flags = IBV_SEND_SIGNALED;
    if (queue_.give(request) != 0) health_.note_halt();
}

DAT_RETURN RequestQueue::handle_post_error(int problem) noexcept {
    if (pad_empty_list(queue_.request(), problem)) problem = queue_.post();
    return result_of(problem);
}

DAT_RETURN RequestQueue::result_of(int problem) noexcept {
    // A refused request may have been the one to be signalled, so the next one is.
    if (problem != 0) until_signal_ = 1;
    return queue_.result_of(problem);
}

void RequestQueue::drain() noexcept {
    drain_deferred_ = queue_.holds_work();
    if (!drain_deferred_) post_marker(drain_marker_);
}

void RequestQueue::refill(BiasedLock& endpoint_lock, Completions& completions) noexcept {
    queue_.refill(endpoint_lock, completions);
    if (!drain_deferred_) return;
    const std::lock_guard guard(endpoint_lock);
    drain();
}

// The device reports nothing for unsignalled requests that had succeeded. It does flush the marker,
// which shows that every earlier request without a completion succeeded.
void RequestQueue::stop() noexcept {
    if (!idle()) post_marker(drain_marker_);
    queue_.stop();
}

// ---- Completing

RequestQueue::AheadOfProbe RequestQueue::ahead_of_probe() const noexcept {
    AheadOfProbe ahead;
    const uint64_t head = queue_.ring.head();
    const auto count = static_cast<int32_t>(probe_.context.position - static_cast<uint32_t>(head));
    for (int32_t i = 0; i < count; ++i) {
        const Cookie& cookie = queue_.ring.at(head + static_cast<uint32_t>(i));
        ahead.bytes += cookie.length;
        ahead.needs_receive |= uses_peer_receive(cookie.opcode);
    }
    return ahead;
}

void RequestQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    WrContext& context = WrContext::of(completion);
    if (completion.status != IBV_WC_SUCCESS || backlog_ ||
        context.position != static_cast<uint32_t>(queue_.ring.head())) [[unlikely]] {
        return complete_slow_path(completion, held);
    }
    queue_.ring.drop_front();
    queue_.note_completions();
    work_.complete(context.cookie(), &held);
}

// Handles a failed completion, or one that has unsignalled or unfinished requests before it.
[[gnu::noinline]] void RequestQueue::complete_slow_path(const ibv_wc& completion,
                                                        EventQueue& held) noexcept {
    WrContext& context = WrContext::of(completion);
    context.state = WrContext::State::reported;
    context.status = static_cast<uint8_t>(health_.record_status(completion.status));
    advance_to(context.position + 1, held);
}

void RequestQueue::Marker::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    const bool succeeded = queue.health_.record_status(completion.status) == DAT_DTO_SUCCESS;
    queue.drained_ |= this == &queue.drain_marker_;
    queue.advance_to(context.position, held);
    queue.flushing_ |= !succeeded;
    outstanding = false;
}

void RequestQueue::Invalidations::complete(const ibv_wc& completion, EventQueue&) noexcept {
    health.record_status(completion.status);
    --outstanding;
}

// Completes the requests before `position`, but stops at a signalled one whose own completion has
// not arrived.
void RequestQueue::advance_to(uint32_t position, EventQueue& held) noexcept {
    const uint64_t head = queue_.ring.head();
    const auto ahead = static_cast<int32_t>(position - static_cast<uint32_t>(head));
    reported_up_to_ = std::max(reported_up_to_, head + static_cast<uint32_t>(std::max(ahead, 0)));
    while (queue_.ring.head() != reported_up_to_) {
        const auto& context = queue_.ring.front().scratch<WrContext>();
        if (context.state == WrContext::State::signalled) break;
        const auto implied = flushing_ ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS;
        retire_front(context.state == WrContext::State::reported
                         ? static_cast<DAT_DTO_COMPLETION_STATUS>(context.status)
                         : implied,
                     &held);
    }
    queue_.note_completions();
    backlog_ = queue_.ring.head() != reported_up_to_;
    if (drained_ && !backlog_) health_.schedule_check();
}

void RequestQueue::retire_front(DAT_DTO_COMPLETION_STATUS status, EventQueue* held) noexcept {
    if (status == DAT_DTO_SUCCESS) return work_.complete(queue_.ring.pop(), held);
    flushing_ = true;
    if (status != DAT_DTO_ERR_FLUSHED && !culprit_) culprit_.emplace(queue_.ring.front());
    first_failure_ = std::min(first_failure_.get(), queue_.ring.head());
    work_.fail(queue_.ring.pop(), status, held);
}

void RequestQueue::flush(bool unreported_succeeded) noexcept {
    while (!queue_.ring.empty()) {
        const auto& context = queue_.ring.front().scratch<WrContext>();
        auto status = DAT_DTO_ERR_FLUSHED;
        if (context.state == WrContext::State::reported) {
            status = static_cast<DAT_DTO_COMPLETION_STATUS>(context.status);
        } else if (context.state == WrContext::State::unsignalled && unreported_succeeded &&
                   !flushing_ && !all_reported()) {
            status = DAT_DTO_SUCCESS;
        }
        retire_front(status, nullptr);
    }
}

}  // namespace dapple::verbs
