// The commonest traffic in the fewest instructions: a short message of one segment, with nothing
// queued before it. Each function either does all that the general path would, or returns having
// changed nothing.
//
// `Short` is the class of the link, so that its part is inlined too. With Link itself it is called.
#pragma once

#include "provider/core/spi/fast_path.hpp"
#include "provider/soft/connection.hpp"
#include "provider/soft/memory/copy.hpp"

namespace dapple::soft {

// The software transport's FastPath. `Short` is the one class whose traits have short_messages.
template <typename Short>
struct FastCalls {
    static Declined post_request(Channel* channel, Cookie& cookie, Opcode opcode,
                                 const DAT_LMR_TRIPLET& segment,
                                 const Operands* operands) noexcept {
        auto& connection = static_cast<Connection&>(*channel);
        if (connection.express_request<Short>(cookie, opcode, segment, operands)) return {};
        return {&cookie, &segment};
    }
    static Declined post_receive(Channel* channel, Cookie& cookie,
                                 const DAT_LMR_TRIPLET& segment) noexcept {
        if (static_cast<Connection&>(*channel).express_receive(cookie, segment)) return {};
        return {&cookie, &segment};
    }
    static CompletionSource::Advice poll(CompletionSource& source) noexcept {
        return static_cast<Source&>(source).poll_as<Short>();
    }
};

// ---- Requests

template <typename Short>
bool Connection::express_request(Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
                                 const Operands* operands) noexcept {
    if (lane_ == Lane::general || segment.segment_length == 0) [[unlikely]]
        return false;
    auto& link = static_cast<Short&>(*short_link_);
    const bool streaming = requester_.has_in_flight();
    switch (requester_.try_express(link, cookie, opcode, segment, operands)) {
        case Requester::Express::no: return false;
        case Requester::Express::placed: return true;
        case Requester::Express::pushed: break;
    }
    traffic_ += 1;
    has_output_ = true;
    if (lane_ != Lane::polled) [[unlikely]]
        conclude_post(streaming);
    return true;
}

template <typename Short>
Requester::Express Requester::try_express(Short& link, Cookie& cookie, Opcode opcode,
                                          const DAT_LMR_TRIPLET& segment,
                                          const Operands* operands) noexcept {
    const auto frame_for = [&](FrameType type) {
        return Frame{.type = type,
                     .length = segment.segment_length,
                     .key = operands->remote_key,
                     .address = operands->remote_address,
                     .operand = operands->operand,
                     .swap = operands->swap};
    };
    const bool solicited = cookie.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG);
    switch (opcode) {
        case Opcode::send:
            return express_message(link, cookie, segment,
                                   {.type = FrameType::send,
                                    .solicited = solicited,
                                    .length = segment.segment_length});
        case Opcode::write_immediate: {
            Frame frame = frame_for(FrameType::write);
            frame.solicited = solicited;
            frame.with_immediate = true;
            frame.immediate = cookie.immediate;
            return express_message(link, cookie, segment, frame);
        }
        case Opcode::write:
            return express_one_sided(link, cookie, segment, frame_for(FrameType::write));
        case Opcode::read:
            return express_one_sided(link, cookie, segment, frame_for(FrameType::read));
        case Opcode::fetch_add:
            return express_one_sided(link, cookie, segment, frame_for(FrameType::fetch_add));
        case Opcode::compare_swap:
            return express_one_sided(link, cookie, segment, frame_for(FrameType::compare_swap));
        default: return Express::no;
    }
}

// One that uses up a receive.
template <typename Short>
Requester::Express Requester::express_message(Short& link, Cookie& cookie,
                                              const DAT_LMR_TRIPLET& segment,
                                              const Frame& frame) noexcept {
    uint32_t cost = 0;
    if (!is_ahead(peer_.credits, credits_used_)) {
        cost = window_overhead + frame.length;
        if (window_used_ + cost > window_size) [[unlikely]]
            return Express::no;
    }
    const std::byte* const payload = context_.locate(Context::source, segment, any_access);
    if (payload == nullptr || !context_.push_short(link, frame, payload)) [[unlikely]]
        return Express::no;
    ++credits_needed_;
    ++credits_used_;
    window_used_ += cost;
    last_was_one_sided_ = false;
    return expressed(cookie, frame.with_immediate ? 2 : 1, cost);
}

template <typename Short>
Requester::Express Requester::express_one_sided(Short& link, Cookie& cookie,
                                                const DAT_LMR_TRIPLET& segment,
                                                const Frame& frame) noexcept {
    const bool is_write = frame.type == FrameType::write;
    std::byte* const local = is_write
                                 ? context_.locate(Context::source, segment, any_access)
                                 : context_.locate(Context::result, segment, local_write_access);
    if (local == nullptr) [[unlikely]]
        return Express::no;
    if (in_flight_.empty() && link.place_short(frame, local)) {
        context_.count(TrafficCounter::mapped_placements);
        context_.endpoint.requests.complete_at_once(cookie);
        return Express::placed;
    }
    if (!is_write || is_ahead(credits_used_, peer_.credits) ||
        link.reach(frame) != Link::Reach::none || !context_.push_short(link, frame, local)) {
        return Express::no;
    }
    context_.count(TrafficCounter::ring_placements);
    last_was_one_sided_ = true;
    return expressed(cookie, 1, 0);
}

inline Requester::Express Requester::expressed(Cookie& cookie, uint32_t requests,
                                               uint32_t window_cost) noexcept {
    auto& state = cookie.scratch<RequestScratch>();
    state.sequence = sequence_ += requests;
    state.window_cost = window_cost;
    in_flight_.push(cookie);
    return Express::pushed;
}

// ---- Arrivals

inline bool Connection::express_receive(Cookie& cookie, const DAT_LMR_TRIPLET& segment) noexcept {
    if (lane_ != Lane::polled || responder_.stalled()) [[unlikely]]
        return false;
    cookie.keep({&segment, 1});
    responder_.add_receive(cookie);
    has_output_ = true;  // the peer may be waiting for the credit
    return true;
}

template <typename Short>
CompletionSource::Advice Source::poll_as() noexcept {
    // Before the poll, so that it never delays an event that has arrived.
    const Advice advice = polls_until_housekeeping_ < 0 ? keep_house() : Advice::carry_on;
    --polls_until_housekeeping_;
    ++polls_;
    round_.absorb();
    uint32_t others = 0;
    round_.for_each([&](const Place& place) {
        Connection& connection = *place.connection;
        auto* const link = static_cast<Short*>(connection.short_link());
        if (link == nullptr) {
            ++others;
        } else if (link->may_have_input()) {
            if (connection.express_input(*link, queue_)) [[likely]] {
                productive_ = true;
                polls_until_housekeeping_ -= arrival_weight;
            } else {
                visit(connection, true);
            }
        } else if (connection.has_output()) {
            visit(connection, false);
        }
    });
    if (others != 0) poll_others(others);
    return advice == Advice::yield && !productive_ ? begin_yield() : Advice::carry_on;
}

template <typename Short>
bool Connection::express_input(Short& link, EventQueue& held) noexcept {
    if constexpr (std::is_same_v<Short, Link>) {
        return false;
    } else {
        BiasedLock& lock = context_.endpoint.lock;
        if (!lock.enter()) [[unlikely]]
            return false;
        const auto on_ack = [&](Ack ack) {
            note_arrival();
            return requester_.note_flow(ack) || take_flow(ack, held);
        };
        const auto on_frame = [&](const Frame& frame, Bytes payload) {
            note_arrival();
            return responder_.try_express(frame, payload, &held);
        };
        const bool taken =
            lane_ == Lane::polled && responder_.is_calm() && link.receive_short(on_ack, on_frame);
        if (taken) [[likely]] {
            traffic_ += 1;
            has_output_ = true;
            idle_polls_ = 0;
            if (context_.ack.executed - context_.told.executed >= status_batch) [[unlikely]]
                acknowledge(held);
        }
        lock.leave();
        return taken;
    }
}

inline bool Responder::try_express(const Frame& frame, Bytes payload, EventQueue* held) noexcept {
    const Cookie* const receive = receives_.front();
    if (frame.type == FrameType::send) {
        if (frame.invalidates || receive == nullptr || receive->segment_count != 1 ||
            frame.length > receive->length) [[unlikely]] {
            return false;
        }
        std::byte* const memory =
            context_.locate(Context::sink, receive->kept()[0], local_write_access);
        if (memory == nullptr) [[unlikely]]
            return false;
        copy_final(memory, payload.data(), payload.size());
        context_.bytes_moved += frame.length;
        use_receive({Opcode::receive, frame.length, 0, frame.solicited}, held);
        return true;
    }
    if (frame.type != FrameType::write || (frame.with_immediate && receive == nullptr))
        return false;
    const KnownRegion& target = context_.known[Context::target];
    std::byte* const memory =
        target.has_key(frame.key) ? target.find(frame.address, frame.length) : nullptr;
    if (memory == nullptr) [[unlikely]]
        return false;
    copy_final(memory, payload.data(), payload.size());
    context_.bytes_moved += frame.length;
    ++context_.ack.executed;
    last_write_length_ = frame.with_immediate ? 0 : frame.length;
    if (frame.with_immediate) {
        use_receive(
            {Opcode::receive_write_immediate, frame.length, frame.immediate, frame.solicited},
            held);
    }
    return true;
}

}  // namespace dapple::soft
