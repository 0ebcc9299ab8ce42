// The commonest traffic in the fewest instructions: a short message of one segment, with nothing
// queued before it. Each function either does all that the general path would, or returns having
// changed nothing.
#pragma once

#include "provider/soft/copy.hpp"
#include "provider/soft/requester.hpp"
#include "provider/soft/responder.hpp"

namespace dapple::soft {

inline Requester::Express Requester::try_express(Cookie& cookie, const DAT_LMR_TRIPLET& segment,
                                                 const Operands* operands) noexcept {
    if (!waiting_.empty() || answers_due_ != 0 || cookie.length - 1 >= short_size) {
        return Express::no;
    }
    if (cookie.opcode == Opcode::send) [[likely]]
        return express_send(cookie, segment);
    if (operands == nullptr) return Express::no;
    return express_one_sided(cookie, segment, *operands);
}

inline Requester::Express Requester::express_send(Cookie& cookie,
                                                  const DAT_LMR_TRIPLET& segment) noexcept {
    const uint32_t cost =
        is_ahead(credits_used_ + 1, peer_.credits) ? window_overhead + cookie.length : 0;
    const std::byte* const payload = context_.locate(Context::source, segment, any_access);
    const Frame frame{.verb = Verb::send,
                      .solicited = cookie.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG),
                      .length = cookie.length};
    if (payload == nullptr || window_used_ + cost > window_size ||
        !context_.push_short(frame, payload)) [[unlikely]] {
        return Express::no;
    }
    ++credits_needed_;
    ++credits_used_;
    window_used_ += cost;
    last_was_one_sided_ = false;
    return expressed(cookie, cost);
}

inline Requester::Express Requester::express_one_sided(Cookie& cookie,
                                                       const DAT_LMR_TRIPLET& segment,
                                                       const Operands& operands) noexcept {
    Frame frame{.verb = Verb::write,
                .length = cookie.length,
                .key = operands.remote_key,
                .address = operands.remote_address,
                .operand = operands.operand,
                .swap = operands.swap};
    switch (cookie.opcode) {
        case Opcode::write: break;
        case Opcode::read: frame.verb = Verb::read; break;
        case Opcode::fetch_add: frame.verb = Verb::fetch_add; break;
        case Opcode::compare_swap: frame.verb = Verb::compare_swap; break;
        default: return Express::no;
    }
    const bool is_write = frame.verb == Verb::write;
    std::byte* const local = is_write
                                 ? context_.locate(Context::source, segment, any_access)
                                 : context_.locate(Context::result, segment, local_write_access);
    if (local == nullptr) return Express::no;
    if (in_flight_.empty() && context_.link->place_short(frame, local)) {
        context_.count(TrafficCounter::mapped_placements);
        context_.endpoint.requests.complete(cookie, context_.held);
        return Express::placed;
    }
    if (!is_write || is_ahead(credits_used_, peer_.credits) ||
        context_.link->reach(frame) != Link::Reach::none || !context_.push_short(frame, local)) {
        return Express::no;
    }
    context_.count(TrafficCounter::ring_placements);
    last_was_one_sided_ = true;
    return expressed(cookie, 0);
}

inline Requester::Express Requester::expressed(Cookie& cookie, uint32_t window_cost) noexcept {
    auto& state = cookie.scratch<RequestScratch>();
    state.sequence = ++sequence_;
    state.window_cost = window_cost;
    in_flight_.push(cookie);
    return Express::pushed;
}

inline bool Responder::try_express(const Frame& frame, Bytes payload) noexcept {
    if (!frame.last || message_offset_ != 0 || !stash_.empty() || shared_ != nullptr) return false;
    if (frame.verb == Verb::write && !frame.with_immediate) {
        std::byte* const memory =
            context_.known[Context::target].find(frame.key, frame.address, frame.length);
        if (memory == nullptr) return false;
        copy_final(memory, payload.data(), payload.size());
        last_write_length_ = frame.length;
        context_.bytes_moved += frame.length;
        ++context_.flow.executed;
        return true;
    }
    const Cookie* const receive = receives_.front();
    if (frame.verb != Verb::send || frame.invalidates || receive == nullptr ||
        receive->segment_count != 1 || frame.length > receive->length) {
        return false;
    }
    std::byte* const memory =
        context_.locate(Context::sink, receive->kept()[0], local_write_access);
    if (memory == nullptr) return false;
    copy_final(memory, payload.data(), payload.size());
    context_.bytes_moved += frame.length;
    complete_receive({Opcode::receive, frame.length, 0, frame.solicited});
    return true;
}

}  // namespace dapple::soft
