#include "provider/soft/qp/requester.hpp"

#include "provider/soft/memory/copy.hpp"

namespace dapple::soft {
namespace {

constexpr bool is_atomic(Opcode opcode) {
    return opcode == Opcode::fetch_add || opcode == Opcode::compare_swap;
}

constexpr bool needs_answer(Opcode opcode) { return opcode == Opcode::read || is_atomic(opcode); }

constexpr bool is_one_sided(Opcode opcode) {
    return opcode == Opcode::write || needs_answer(opcode);
}

constexpr bool needs_receive(Opcode opcode) {
    return opcode == Opcode::send || opcode == Opcode::send_invalidate ||
           opcode == Opcode::write_immediate;
}

RequestScratch& state_of(Cookie& cookie) { return cookie.scratch<RequestScratch>(); }

Frame frame_of(Cookie& cookie) {
    Frame frame{.type = FrameType::send,
                .solicited = cookie.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG),
                .length = cookie.length};
    if (cookie.opcode == Opcode::send) return frame;
    if (cookie.opcode == Opcode::send_invalidate) {
        frame.invalidates = true;
        frame.key = cookie.immediate;
        return frame;
    }
    const RequestScratch& state = state_of(cookie);
    frame.key = state.key;
    frame.address = state.address;
    if (is_atomic(cookie.opcode)) {
        frame.type =
            cookie.opcode == Opcode::fetch_add ? FrameType::fetch_add : FrameType::compare_swap;
        frame.length = 0;
        frame.operand = state.operand;
        frame.swap = state.swap;
    } else {
        frame.type = cookie.opcode == Opcode::read ? FrameType::read : FrameType::write;
        frame.with_immediate = cookie.opcode == Opcode::write_immediate;
        frame.immediate = cookie.immediate;
    }
    return frame;
}

}  // namespace

bool Requester::supports(Opcode opcode) const noexcept {
    if (is_atomic(opcode)) return context_.traits.atomics;
    if (opcode == Opcode::write_immediate) return context_.traits.immediate_data;
    return opcode != Opcode::read || context_.traits.reads;
}

void Requester::enqueue(Cookie& cookie, Segments segments, const Operands* operands) noexcept {
    cookie.keep(segments);
    if (operands != nullptr) {
        RequestScratch& state = state_of(cookie);
        state.address = operands->remote_address;
        state.key = operands->remote_key;
        state.operand = operands->operand;
        state.swap = operands->swap;
    }
    credits_needed_ += needs_receive(cookie.opcode) ? 1 : 0;
    waiting_.push(cookie);
}

// The peer reads a Read's data only as it sends the response, so anything that could change that
// data waits here for it (guarantee 3).
inline bool Requester::may_start(Cookie& cookie) noexcept {
    if (answers_due_ == 0) [[likely]]
        return true;
    if (cookie.has(DAT_COMPLETION_BARRIER_FENCE_FLAG)) return false;
    if (reads_out_ != 0 && cookie.opcode != Opcode::read) return false;
    return answers_due_ < max_reads || !needs_answer(cookie.opcode);
}

// A request goes freely if the peer has a receive for it and for all before it. Otherwise the peer
// may have to keep it, which the window bounds (guarantee 4).
inline bool Requester::take_credit(Cookie& cookie) noexcept {
    const uint32_t used = credits_used_ + (needs_receive(cookie.opcode) ? 1 : 0);
    uint64_t cost = 0;
    if (is_ahead(used, peer_.credits) && context_.traits.flow_control) {
        cost = window_overhead + (needs_answer(cookie.opcode) ? 0 : uint64_t{cookie.length});
        if (window_used_ + cost > window_size) {
            // Ask, unless what was last asked for includes this one.
            if (wanted_ - used > credits_needed_ - used) {
                wanted_ = credits_needed_;
                context_.count(TrafficCounter::credit_waits);
            }
            return false;
        }
    }
    credits_used_ = used;
    window_used_ += state_of(cookie).window_cost = static_cast<uint32_t>(cost);
    return true;
}

inline void Requester::launched(Cookie& cookie) noexcept {
    stage_ = Stage::unstarted;
    offset_ = 0;
    sequence_ += cookie.opcode == Opcode::write_immediate ? 2 : 1;
    state_of(cookie).sequence = sequence_;
    last_was_one_sided_ = is_one_sided(cookie.opcode);
    if (last_was_one_sided_) {
        context_.count(TrafficCounter::ring_placements);
        answers_due_ += needs_answer(cookie.opcode) ? 1 : 0;
        reads_out_ += cookie.opcode == Opcode::read ? 1 : 0;
    }
    in_flight_.push(waiting_.pop());
}

Step Requester::step() noexcept {
    if (waiting_.empty()) return Step::idle;
    catch_up();
    Cookie& cookie = *waiting_.front();
    if (stage_ == Stage::unstarted && !may_start(cookie)) return Step::idle;
    if (cookie.opcode == Opcode::bind) [[unlikely]] {
        state_of(cookie).sequence = sequence_;
        state_of(cookie).window_cost = 0;
        in_flight_.push(waiting_.pop());
        retire();
        return Step::sent;
    }

    // Checked at every step, as the region may have been freed since the last.
    const bool answered = needs_answer(cookie.opcode);
    LocalSpans local;
    if (!context_.resolve(cookie, context_.zone, answered ? local_write_access : any_access, local))
        [[unlikely]] {
        // The requests before it are not to blame, and may finish first.
        if (stage_ == Stage::unstarted && !in_flight_.empty()) return Step::idle;
        blame(cookie, DAT_DTO_ERR_LOCAL_PROTECTION);
        return Step::failed;
    }

    const Frame frame = frame_of(cookie);
    if (stage_ != Stage::pushing) {
        if (is_one_sided(cookie.opcode)) {
            if (const auto outcome = try_placing(cookie, frame, local)) return *outcome;
        }
        if (!take_credit(cookie)) return Step::idle;
        stage_ = Stage::pushing;
    }
    if (!context_.push(frame, answered ? Spans() : local, offset_)) return Step::blocked;
    launched(cookie);
    return Step::sent;
}

// Nothing if the request is to be pushed.
std::optional<Step> Requester::try_placing(Cookie& cookie, const Frame& frame,
                                           Spans local) noexcept {
    const Link::Reach reach = context_.link->reach(frame);
    if (reach != Link::Reach::none && !in_flight_.empty()) {
        // It would overtake them. Waiting pays for a large transfer, and for a stream, which would
        // otherwise never leave the ring.
        const bool pays = cookie.length > window_size || last_was_one_sided_;
        return reach == Link::Reach::mapped && pays ? std::optional(Step::idle) : std::nullopt;
    }
    const uint32_t before = offset_;
    const Link::Placed placed =
        reach != Link::Reach::none ? context_.link->place(frame, local, offset_) : Link::Placed::no;
    context_.bytes_moved += offset_ - before;
    if (placed == Link::Placed::partly) {
        stage_ = Stage::placing;
        return Step::blocked;
    }
    stage_ = Stage::unstarted;
    offset_ = 0;
    if (placed == Link::Placed::no) return std::nullopt;
    context_.count(reach == Link::Reach::mapped ? TrafficCounter::mapped_placements
                                                : TrafficCounter::direct_placements);
    context_.endpoint.requests.complete(waiting_.pop(), context_.held);
    return Step::sent;
}

inline void Requester::complete_first() noexcept {
    Cookie& cookie = in_flight_.pop();
    window_used_ -= state_of(cookie).window_cost;
    context_.endpoint.requests.complete(cookie, context_.held);
}

[[gnu::flatten]] void Requester::retire() noexcept {
    behind_ = false;
    while (!in_flight_.empty() && !needs_answer(in_flight_.front()->opcode) &&
           !is_ahead(state_of(*in_flight_.front()).sequence, peer_.executed)) {
        complete_first();
    }
}

Fault Requester::on_ack(Ack ack) noexcept {
    peer_.credits = ack.credits;
    if (!is_ahead(ack.executed, peer_.executed)) return Fault::none;
    // Of a Write with an immediate that is still being pushed, the first half may be done.
    if (is_ahead(ack.executed, sequence_ + (stage_ == Stage::pushing ? 1 : 0))) [[unlikely]] {
        return Fault::protocol;
    }
    peer_.executed = ack.executed;
    retire();
    return Fault::none;
}

// The request that a response belongs to, if it fits. A response also acknowledges all before it.
Cookie* Requester::answered_request(const Frame& response) noexcept {
    if (answers_due_ == 0) return nullptr;
    while (!needs_answer(in_flight_.front()->opcode)) complete_first();
    Cookie* const cookie = in_flight_.front();
    if (response.type == FrameType::atomic_response)
        return is_atomic(cookie->opcode) ? cookie : nullptr;
    const uint32_t remaining = cookie->length - answer_offset_;
    const bool fits = response.last ? response.length == remaining : response.length <= remaining;
    return cookie->opcode == Opcode::read && fits ? cookie : nullptr;
}

Spans Requester::destination(const Frame& frame, uint32_t offset, uint32_t length,
                             std::span<iovec> out) noexcept {
    const Cookie* const cookie = answered_request(frame);
    LocalSpans local;
    if (cookie == nullptr || !context_.resolve(*cookie, context_.zone, local_write_access, local)) {
        return {};
    }
    return slice(local, size_t{answer_offset_} + offset, length, out);
}

Fault Requester::on_response(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    Cookie* const cookie = answered_request(frame);
    if (cookie == nullptr) return Fault::protocol;
    LocalSpans local;
    if (!context_.resolve(*cookie, context_.zone, local_write_access, local)) {
        blame(*cookie, DAT_DTO_ERR_LOCAL_PROTECTION);
        return Fault::local;
    }
    if (frame.type == FrameType::atomic_response) {
        scatter(local, 0, std::as_bytes(std::span(&frame.operand, 1)), true);
    } else {
        scatter(local, size_t{answer_offset_} + placed, rest, frame.last);
        answer_offset_ += frame.length;
        context_.bytes_moved += frame.length;
        if (!frame.last) return Fault::none;
        answer_offset_ = 0;
        --reads_out_;
    }
    --answers_due_;
    const uint32_t sequence = state_of(*cookie).sequence;
    if (is_ahead(sequence, peer_.executed)) peer_.executed = sequence;
    complete_first();
    retire();
    return Fault::none;
}

void Requester::blame(Cookie& cookie, DAT_DTO_COMPLETION_STATUS status) noexcept {
    culprit_ = &cookie;
    culprit_status_ = status;
}

void Requester::blame_next(DAT_DTO_COMPLETION_STATUS status) noexcept {
    for (EventNode* node = in_flight_.front(); node != nullptr; node = node->next) {
        auto& cookie = static_cast<Cookie&>(*node);
        if (is_ahead(state_of(cookie).sequence, peer_.executed)) return blame(cookie, status);
    }
    if (stage_ == Stage::pushing) blame(*waiting_.front(), status);
}

void Requester::flush() noexcept {
    catch_up();
    for (Fifo<Cookie>* queue : {&in_flight_, &waiting_, &late_}) {
        while (!queue->empty()) {
            Cookie& cookie = queue->pop();
            context_.endpoint.requests.fail(
                cookie, &cookie == culprit_ ? culprit_status_ : DAT_DTO_ERR_FLUSHED, context_.held);
        }
    }
}

}  // namespace dapple::soft
