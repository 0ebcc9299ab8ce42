#include "provider/openib_cma/request_queue.hpp"

#include <algorithm>

#include "dat/common/status.hpp"
#include "provider/openib_cma/window.hpp"

namespace dapple::verbs {
namespace {

constexpr uint32_t longest_signal_interval = 64;

uint32_t rebind_slots_for(uint32_t depth, const Device& device) noexcept {
    return device.capabilities().endpoint_windows ? std::min(depth, RequestQueue::most_rebinds) : 0;
}

}  // namespace

uint32_t RequestQueue::slots_for(uint32_t depth, const Device& device) noexcept {
    return depth + beacons + rebind_slots_for(depth, device);
}

RequestQueue::RequestQueue(WorkQueue& work, Health& health, const Domain& domain, uint32_t depth)
    : work_(work),
      health_(health),
      domain_(domain),
      ring_(depth),
      signal_interval_(std::clamp(depth / 4, 1U, longest_signal_interval)),
      until_signal_(signal_interval_),
      rebind_slots_(rebind_slots_for(depth, domain.device())),
      // siw completes later requests ahead of a Read, so they cannot vouch for it.
      read_flags_(domain.device().is_iwarp() ? unsigned{IBV_SEND_SIGNALED} : 0) {}

// ---- Posting

DAT_RETURN RequestQueue::post(Cookie& cookie, Segments segments,
                              const Operands* operands) noexcept {
    if (cookie.opcode == Opcode::bind) {
        has_bound_windows_ = true;
        return MemoryWindow::of(*operands->window).post(cookie, *this);
    }
    // The queue pair takes as many segments as a Send may have, and would fail on such a Read.
    if (cookie.opcode == Opcode::read &&
        segments.size() > domain_.device().capabilities().read_segments) {
        return bad_argument(2);
    }
    const int problem = offer(cookie, cookie.opcode, segments, operands);
    if (problem != 0) return resolve(problem);
    return DAT_SUCCESS;
}

ibv_send_wr RequestQueue::empty_write() noexcept {
    ibv_send_wr request{};
    request.opcode = IBV_WR_RDMA_WRITE;
    request.wr.rdma.rkey = 1;  // never checked, but some iWARP adapters refuse 0
    return request;
}

// A window's request is always signalled, so that its fate is known when the connection ends.
DAT_RETURN RequestQueue::post_local(Cookie& cookie, ibv_send_wr request,
                                    ibv_send_wr* before) noexcept {
    if (before != nullptr && invalidations_.outstanding >= rebind_slots_) {
        return error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    }
    request.send_flags = IBV_SEND_SIGNALED | (flags_of(cookie) & IBV_SEND_FENCE);
    request.wr_id = enter(cookie, request.send_flags);
    if (qp_ == nullptr) return hold();
    if (before != nullptr) {
        before->wr_id = invalidations_.ticket.id();
        before->send_flags = request.send_flags;
        before->next = &request;
        ++invalidations_.outstanding;
    }
    const int problem = ibv_post_send(qp_, before != nullptr ? before : &request, &refused_);
    if (problem == 0) return DAT_SUCCESS;
    if (before != nullptr && refused_ == before) --invalidations_.outstanding;
    return refuse(problem);
}

DAT_RETURN RequestQueue::post_bind(Cookie& cookie, ibv_mw& window,
                                   const ibv_mw_bind_info& info) noexcept {
    const unsigned flags = IBV_SEND_SIGNALED | (flags_of(cookie) & IBV_SEND_FENCE);
    ibv_mw_bind bind{.wr_id = enter(cookie, flags), .send_flags = flags, .bind_info = info};
    if (qp_ == nullptr) return hold();
    const int problem = ibv_bind_mw(qp_, &window, &bind);
    if (problem != 0) return refuse(problem);
    return DAT_SUCCESS;
}

void RequestQueue::post_beacon(Beacon& beacon) noexcept {
    if (qp_ == nullptr || beacon.outstanding.exchange(true)) return;
    beacon.ticket.position = static_cast<uint32_t>(ring_.tail());
    ibv_send_wr request = empty_write();
    request.wr_id = beacon.ticket.id();
    request.send_flags = IBV_SEND_SIGNALED;
    int problem = ibv_post_send(qp_, &request, &refused_);
    if (pad_empty_list(request, problem)) problem = ibv_post_send(qp_, &request, &refused_);
    if (problem != 0) health_.note_halt();
}

// The newest request never reached the device, so its silence says nothing.
DAT_RETURN RequestQueue::hold() noexcept {
    ring_.back().scratch<Ticket>().state = Ticket::State::signalled;
    return DAT_SUCCESS;
}

DAT_RETURN RequestQueue::resolve(int problem) noexcept {
    if (qp_ == nullptr) return hold();
    if (pad_empty_list(request_, problem)) problem = ibv_post_send(qp_, &request_, &refused_);
    if (problem != 0) return refuse(problem);
    return DAT_SUCCESS;
}

DAT_RETURN RequestQueue::refuse(int problem) noexcept {
    if (const DAT_RETURN code = code_of_refusal(problem); code != DAT_SUCCESS) {
        ring_.undo_push();
        until_signal_ = 1;  // it may have been the nth
        return code;
    }
    ring_.seal(1);
    qp_ = nullptr;
    health_.note_halt();
    return hold();
}

void RequestQueue::stop() noexcept {
    qp_ = nullptr;
    ring_.seal();
}

// ---- Completing

void RequestQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    Ticket& ticket = Ticket::of(completion);
    if (completion.status != IBV_WC_SUCCESS || backlog_ ||
        ticket.position != static_cast<uint32_t>(ring_.head())) [[unlikely]] {
        return complete_irregular(completion, held);
    }
    ring_.drop_front();
    work_.complete(ticket.cookie(), &held);
}

// A failure, or a request that has unsignalled or unfinished ones in front of it.
[[gnu::noinline]] void RequestQueue::complete_irregular(const ibv_wc& completion,
                                                        EventQueue& held) noexcept {
    Ticket& ticket = Ticket::of(completion);
    ticket.state = Ticket::State::reported;
    ticket.status = static_cast<uint8_t>(health_.judge(completion.status));
    advance_to(ticket.position + 1, held);
}

void RequestQueue::Beacon::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    const bool succeeded = queue.health_.judge(completion.status) == DAT_DTO_SUCCESS;
    queue.fenced_ |= this == &queue.fence_;
    queue.advance_to(ticket.position, held);
    queue.flushing_ |= !succeeded;
    outstanding = false;
}

void RequestQueue::Invalidations::complete(const ibv_wc& completion, EventQueue&) noexcept {
    health.judge(completion.status);
    --outstanding;
}

// Completes the requests before `position`, up to one whose own completion is still to come.
void RequestQueue::advance_to(uint32_t position, EventQueue& held) noexcept {
    const uint64_t head = ring_.head();
    const auto ahead = static_cast<int32_t>(position - static_cast<uint32_t>(head));
    horizon_ = std::max(horizon_, head + static_cast<uint32_t>(std::max(ahead, 0)));
    while (ring_.head() != horizon_) {
        const auto& ticket = ring_.front().scratch<Ticket>();
        if (ticket.state == Ticket::State::signalled) break;
        const auto implied = flushing_ ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS;
        retire_front(ticket.state == Ticket::State::reported
                         ? static_cast<DAT_DTO_COMPLETION_STATUS>(ticket.status)
                         : implied,
                     &held);
    }
    backlog_ = ring_.head() != horizon_;
    if (fenced_ && !backlog_) health_.request_review();
}

void RequestQueue::retire_front(DAT_DTO_COMPLETION_STATUS status, EventQueue* held) noexcept {
    if (status == DAT_DTO_SUCCESS) return work_.complete(ring_.pop(), held);
    flushing_ = true;
    first_failure_ = std::min(first_failure_.get(), ring_.head());
    work_.fail(ring_.pop(), status, held);
}

void RequestQueue::flush(bool silence_is_success) noexcept {
    while (!ring_.empty()) {
        const auto& ticket = ring_.front().scratch<Ticket>();
        auto status = DAT_DTO_ERR_FLUSHED;
        if (ticket.state == Ticket::State::reported) {
            status = static_cast<DAT_DTO_COMPLETION_STATUS>(ticket.status);
        } else if (ticket.state == Ticket::State::unsignalled && silence_is_success && !flushing_) {
            status = DAT_DTO_SUCCESS;
        }
        retire_front(status, nullptr);
    }
}

}  // namespace dapple::verbs
