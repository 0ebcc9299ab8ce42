#include "provider/soft/qp/requester.hpp"

namespace dapple::soft {
namespace {

constexpr bool is_atomic(Opcode opcode) {
    return opcode == Opcode::fetch_add || opcode == Opcode::compare_swap;
}

constexpr uint32_t receives_used_by(Opcode opcode) {
    const bool uses_one = opcode == Opcode::send || opcode == Opcode::send_invalidate ||
                          opcode == Opcode::write_immediate;
    return uses_one ? 1 : 0;
}

Cookie* next_of(const Cookie& cookie) { return static_cast<Cookie*>(cookie.next); }

}  // namespace

bool Requester::supports(Opcode opcode) const noexcept {
    if (is_atomic(opcode)) return state_.traits.atomics;
    if (opcode == Opcode::write_immediate) return state_.traits.immediate_data;
    return opcode != Opcode::read || state_.traits.reads;
}

Frame Requester::frame_of(Cookie& recorded) noexcept {
    const RequestContext& context = context_of(recorded);
    const Operands operands{context.address, context.key, context.operand, context.swap};
    return frame_of(recorded, recorded.opcode, recorded.length, &operands);
}

void Requester::enqueue(Cookie& cookie, Segments segments, const Operands* operands) noexcept {
    record(cookie, segments, operands);
    receives_needed_ += receives_used_by(cookie.opcode);
    waiting_.push(cookie);
}

Step Requester::step(EventQueue* held) noexcept {
    if (waiting_.empty()) return Step::idle;
    finish_retiring(held);
    Cookie& cookie = *waiting_.front();
    if (stage_ == Stage::unstarted && !may_start(cookie, cookie.opcode)) return Step::idle;
    if (cookie.opcode == Opcode::bind) [[unlikely]] {
        context_of(cookie).sequence = in_flight_.empty() ? peer_.executed : sequence_;
        context_of(cookie).eager_cost = 0;
        in_flight_.push(waiting_.pop());
        retire(held);
        return Step::sent;
    }

    // The keys are checked at every step, as the region may have been freed since the last.
    SglBuffer local;
    Step step = Step::failed;
    if (state_.memory.resolve(purpose_of(cookie.opcode), cookie.kept(), local)) [[likely]] {
        const uint32_t before = offset_;
        step = issue(*state_.link, cookie, frame_of(cookie), Sgl(local), stage_, offset_);
        bytes_moved_ += offset_ - std::min(before, offset_);
    }
    if (step == Step::sent || step == Step::placed) {
        stage_ = Stage::unstarted;
        offset_ = 0;
        receives_needed_ -= receives_used_by(waiting_.pop().opcode);
        if (waiting_.empty() || is_ahead(credits_used_, credit_request_.wanted())) {
            credit_request_.finish();
        }
        if (step == Step::sent) in_flight_.push(cookie);
        if (step == Step::placed) state_.endpoint.requests.complete(cookie, held);
    } else if (step == Step::no_credit) {
        if (credit_request_.ask(credits_used_ + receives_used_by(cookie.opcode),
                                credits_used_ + receives_needed_)) {
            state_.count(TrafficCounter::credit_waits);
        }
    } else if (step == Step::failed) {
        // The requests before this one are not to blame, and may finish first.
        if (stage_ == Stage::unstarted && !in_flight_.empty()) return Step::idle;
        blame(cookie, DAT_DTO_ERR_LOCAL_PROTECTION);
    }
    return step;
}

Backlog Requester::backlog() const noexcept {
    if (in_flight_.empty()) return {};
    const uint32_t requests = is_ahead(sequence_, peer_.executed) ? sequence_ - peer_.executed : 0;
    return {requests, uint64_t{requests} * in_flight_.front()->length};
}

bool Requester::can_retract() noexcept {
    if (in_flight_.empty() || stage_ != Stage::unstarted) return false;
    for (Cookie* cookie = in_flight_.front(); cookie != nullptr; cookie = next_of(*cookie)) {
        if ((cookie->opcode != Opcode::write && cookie->opcode != Opcode::read) ||
            !state_.link->can_retract(frame_of(*cookie))) {
            return false;
        }
    }
    return true;
}

bool Requester::retract() noexcept {
    finish_retiring(nullptr);
    if (!can_retract()) return false;
    const uint32_t count = sequence_ - context_of(*in_flight_.front()).sequence + 1;
    if (!state_.link->retract(count)) return false;
    state_.endpoint.counters.add(TrafficCounter::retractions, count);
    sequence_ -= count;
    eager_used_ = responses_due_ = reads_due_ = 0;
    waiting_.prepend(in_flight_);
    return true;
}

inline void Requester::complete_first(EventQueue* held) noexcept {
    Cookie& cookie = in_flight_.pop();
    eager_used_ -= context_of(cookie).eager_cost;
    state_.endpoint.requests.complete(cookie, held);
}

[[gnu::flatten]] void Requester::retire(EventQueue* held) noexcept {
    retire_due_ = false;
    while (!in_flight_.empty() && !needs_response(in_flight_.front()->opcode) &&
           !is_ahead(context_of(*in_flight_.front()).sequence, peer_.executed)) {
        complete_first(held);
    }
}

// Returns the oldest request that awaits a response, or null if this response does not fit it.
Cookie* Requester::request_for(const Frame& response) const noexcept {
    if (responses_due_ == 0) return nullptr;
    Cookie* cookie = in_flight_.front();
    while (!needs_response(cookie->opcode)) cookie = next_of(*cookie);
    if (response.type == FrameType::atomic_response) {
        return is_atomic(cookie->opcode) ? cookie : nullptr;
    }
    const uint32_t remaining = cookie->length - response_offset_;
    const bool fits = response.last ? response.length == remaining : response.length <= remaining;
    return cookie->opcode == Opcode::read && fits ? cookie : nullptr;
}

Spans Requester::placement(const Frame& frame, uint32_t offset, uint32_t length,
                           std::span<iovec> out) noexcept {
    const Cookie* const cookie = request_for(frame);
    SglBuffer local;
    if (cookie == nullptr ||
        !state_.memory.resolve(RegionCache::Purpose::result, cookie->kept(), local) ||
        local.may_fault) {
        return {};
    }
    return slice(Sgl(local).spans, size_t{response_offset_} + offset, length, out);
}

Fault Requester::on_response(const Frame& frame, uint32_t placed, Bytes rest,
                             EventQueue* held) noexcept {
    Cookie* const cookie = request_for(frame);
    if (cookie == nullptr) return Fault::protocol;
    // A response also acknowledges every request before its own.
    while (in_flight_.front() != cookie) complete_first(held);

    const bool is_read = frame.type == FrameType::read_response;
    const Bytes data = is_read ? rest : std::as_bytes(std::span(&frame.operand, 1));
    if (!state_.memory.store(RegionCache::Purpose::result, cookie->kept(),
                             size_t{response_offset_} + placed, data, frame.last || !is_read)) {
        blame(*cookie, DAT_DTO_ERR_LOCAL_PROTECTION);
        return Fault::local;
    }
    if (is_read) {
        response_offset_ += frame.length;
        bytes_moved_ += frame.length;
        if (!frame.last) return Fault::none;
        response_offset_ = 0;
        --reads_due_;
    }
    --responses_due_;
    const uint32_t sequence = context_of(*cookie).sequence;
    if (is_ahead(sequence, peer_.executed)) peer_.executed = sequence;
    complete_first(held);
    retire(held);
    return Fault::none;
}

void Requester::blame(Cookie& cookie, DAT_DTO_COMPLETION_STATUS status) noexcept {
    blamed_ = &cookie;
    blamed_status_ = status;
}

void Requester::blame_next(DAT_DTO_COMPLETION_STATUS status) noexcept {
    for (Cookie* cookie = in_flight_.front(); cookie != nullptr; cookie = next_of(*cookie)) {
        if (is_ahead(context_of(*cookie).sequence, peer_.executed)) return blame(*cookie, status);
    }
    if (stage_ == Stage::pushing) blame(*waiting_.front(), status);
}

std::optional<Culprit> Requester::culprit() const noexcept {
    if (blamed_ == nullptr) return std::nullopt;
    if (blamed_status_ == DAT_DTO_ERR_LOCAL_PROTECTION) {
        return first_segment_of(*blamed_, "request's first segment");
    }
    return Culprit{name_of(blamed_->opcode), blamed_->length, target_of(*blamed_)};
}

// post() does not record a request that uses a receive.
std::optional<KeyedAddress> Requester::target_of(Cookie& cookie) noexcept {
    if (cookie.opcode != Opcode::write && !needs_response(cookie.opcode)) return std::nullopt;
    return KeyedAddress{context_of(cookie).key, context_of(cookie).address};
}

std::optional<Requester::Oldest> Requester::oldest() const noexcept {
    if (!has_in_flight() && waiting_.empty()) return std::nullopt;
    Cookie& cookie = has_in_flight() ? *in_flight_.front() : *waiting_.front();
    uint32_t credit = credits_used_ + 1;
    for (Cookie* sent = has_in_flight() ? &cookie : nullptr; sent != nullptr;
         sent = next_of(*sent)) {
        credit -= receives_used_by(sent->opcode);
    }
    return Oldest{cookie, has_in_flight(),
                  state_.traits.flow_control && receives_used_by(cookie.opcode) != 0 &&
                      is_ahead(credit, peer_.credits)};
}

void Requester::flush() noexcept {
    finish_retiring(nullptr);
    for (Fifo<Cookie>* queue : {&in_flight_, &waiting_, &late_}) {
        while (!queue->empty()) {
            Cookie& cookie = queue->pop();
            state_.endpoint.requests.fail(
                cookie, &cookie == blamed_ ? blamed_status_ : DAT_DTO_ERR_FLUSHED, nullptr);
        }
    }
}

}  // namespace dapple::soft
