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

uint32_t RequestQueue::slots_for(uint32_t depth, const Device& device) noexcept {
    return depth + markers + rebind_slots_for(depth, device);
}

RequestQueue::RequestQueue(WorkQueue& work, Health& health, const ProtectionDomain& domain,
                           uint32_t depth)
    : work_(work),
      health_(health),
      domain_(domain),
      ring_(depth),
      signal_interval_(std::clamp(depth / 4, 1U, longest_signal_interval)),
      until_signal_(signal_interval_),
      rebind_slots_(rebind_slots_for(depth, domain.device())),
      // siw completes later requests ahead of a Read, so their completions do not show that the
      // Read is done. On iWARP every Read is therefore signalled.
      read_flags_(domain.device().is_iwarp() ? unsigned{IBV_SEND_SIGNALED} : 0) {}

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
    if (problem != 0) return handle_post_error(problem);
    return DAT_SUCCESS;
}

ibv_send_wr RequestQueue::empty_write() noexcept {
    ibv_send_wr request{};
    request.opcode = IBV_WR_RDMA_WRITE;
    // The key of an empty Write is never checked, but some iWARP adapters refuse 0.
    request.wr.rdma.rkey = 1;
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
    if (qp_ == nullptr) return keep_for_flush();
    if (before != nullptr) {
        before->wr_id = invalidations_.context.id();
        before->send_flags = request.send_flags;
        before->next = &request;
        ++invalidations_.outstanding;
    }
    const int problem = post_send_(qp_, before != nullptr ? before : &request, &refused_);
    if (problem == 0) return DAT_SUCCESS;
    if (before != nullptr && refused_ == before) --invalidations_.outstanding;
    return handle_refusal(problem);
}

DAT_RETURN RequestQueue::post_bind(Cookie& cookie, ibv_mw& window,
                                   const ibv_mw_bind_info& info) noexcept {
    const unsigned flags = IBV_SEND_SIGNALED | (flags_of(cookie) & IBV_SEND_FENCE);
    ibv_mw_bind bind{.wr_id = record(cookie, flags), .send_flags = flags, .bind_info = info};
    if (qp_ == nullptr) return keep_for_flush();
    const int problem = ibv_bind_mw(qp_, &window, &bind);
    if (problem != 0) return handle_refusal(problem);
    return DAT_SUCCESS;
}

void RequestQueue::post_marker(Marker& marker) noexcept {
    if (qp_ == nullptr || marker.outstanding.exchange(true)) return;
    marker.context.position = static_cast<uint32_t>(ring_.tail());
    ibv_send_wr request = empty_write();
    request.wr_id = marker.context.id();
    request.send_flags = IBV_SEND_SIGNALED;
    int problem = post_send_(qp_, &request, &refused_);
    if (pad_empty_list(request, problem)) problem = post_send_(qp_, &request, &refused_);
    if (problem != 0) health_.note_halt();
}

// The newest request never reached the device. Marking it as signalled keeps the lack of a
// completion from counting as success.
DAT_RETURN RequestQueue::keep_for_flush() noexcept {
    ring_.back().scratch<WrContext>().state = WrContext::State::signalled;
    return DAT_SUCCESS;
}

DAT_RETURN RequestQueue::handle_post_error(int problem) noexcept {
    if (qp_ == nullptr) return keep_for_flush();
    if (pad_empty_list(request_, problem)) problem = post_send_(qp_, &request_, &refused_);
    if (problem != 0) return handle_refusal(problem);
    return DAT_SUCCESS;
}

DAT_RETURN RequestQueue::handle_refusal(int problem) noexcept {
    if (const DAT_RETURN code = code_of_refusal(problem); code != DAT_SUCCESS) {
        ring_.undo_push();
        // The refused request may have been the one to be signalled, so the next one is.
        until_signal_ = 1;
        return code;
    }
    ring_.stop(1);
    qp_ = nullptr;
    health_.note_halt();
    return keep_for_flush();
}

void RequestQueue::stop() noexcept {
    qp_ = nullptr;
    ring_.stop();
}

// ---- Completing

RequestQueue::AheadOfProbe RequestQueue::ahead_of_probe() const noexcept {
    AheadOfProbe ahead;
    const uint64_t head = ring_.head();
    const auto count = static_cast<int32_t>(probe_.context.position - static_cast<uint32_t>(head));
    for (int32_t i = 0; i < count; ++i) {
        const Cookie& cookie = ring_.at(head + static_cast<uint32_t>(i));
        ahead.bytes += cookie.length;
        ahead.needs_receive |= cookie.opcode == Opcode::send ||
                               cookie.opcode == Opcode::send_invalidate ||
                               cookie.opcode == Opcode::write_immediate;
    }
    return ahead;
}

void RequestQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    WrContext& context = WrContext::of(completion);
    if (completion.status != IBV_WC_SUCCESS || backlog_ ||
        context.position != static_cast<uint32_t>(ring_.head())) [[unlikely]] {
        return complete_slow_path(completion, held);
    }
    ring_.drop_front();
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
    const uint64_t head = ring_.head();
    const auto ahead = static_cast<int32_t>(position - static_cast<uint32_t>(head));
    reported_up_to_ = std::max(reported_up_to_, head + static_cast<uint32_t>(std::max(ahead, 0)));
    while (ring_.head() != reported_up_to_) {
        const auto& context = ring_.front().scratch<WrContext>();
        if (context.state == WrContext::State::signalled) break;
        const auto implied = flushing_ ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS;
        retire_front(context.state == WrContext::State::reported
                         ? static_cast<DAT_DTO_COMPLETION_STATUS>(context.status)
                         : implied,
                     &held);
    }
    backlog_ = ring_.head() != reported_up_to_;
    if (drained_ && !backlog_) health_.schedule_check();
}

void RequestQueue::retire_front(DAT_DTO_COMPLETION_STATUS status, EventQueue* held) noexcept {
    if (status == DAT_DTO_SUCCESS) return work_.complete(ring_.pop(), held);
    flushing_ = true;
    first_failure_ = std::min(first_failure_.get(), ring_.head());
    work_.fail(ring_.pop(), status, held);
}

void RequestQueue::flush(bool unreported_succeeded) noexcept {
    while (!ring_.empty()) {
        const auto& context = ring_.front().scratch<WrContext>();
        auto status = DAT_DTO_ERR_FLUSHED;
        if (context.state == WrContext::State::reported) {
            status = static_cast<DAT_DTO_COMPLETION_STATUS>(context.status);
        } else if (context.state == WrContext::State::unsignalled && unreported_succeeded &&
                   !flushing_) {
            status = DAT_DTO_SUCCESS;
        }
        retire_front(status, nullptr);
    }
}

}  // namespace dapple::verbs
