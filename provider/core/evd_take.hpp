// Turns a completed cookie into its event. This is inline in both dequeue and wait.
#pragma once

#include <cstring>

#include "provider/core/evd.hpp"

namespace dapple {

constexpr DAT_DTOS standard_operation(Opcode opcode) {
    switch (opcode) {
        case Opcode::write: return DAT_DTO_RDMA_WRITE;
        case Opcode::read: return DAT_DTO_RDMA_READ;
        case Opcode::receive: return DAT_DTO_RECEIVE;
        case Opcode::receive_invalidate: return DAT_DTO_RECEIVE_WITH_INVALIDATE;
        default: return DAT_DTO_SEND;
    }
}

inline void Evd::describe(const Cookie& cookie, DAT_EVENT& event) noexcept {
    static constexpr auto operations = [] {
        std::array<uint8_t, static_cast<size_t>(Opcode::count)> each{};
        for (size_t i = 0; i < each.size(); ++i) {
            each[i] = standard_operation(static_cast<Opcode>(i));
        }
        return each;
    }();
    const Opcode opcode = cookie.opcode;
    const DAT_HANDLE subject = cookie.subject;
    const DAT_CONTEXT context = cookie.context;
    const uint8_t status = cookie.status;
    const uint32_t length = cookie.length;

    // The event is cleared in two pieces, each short enough for plain stores. A single memset would
    // be a slow `rep stos`.
    std::memset(&event, 0, offsetof(DAT_EVENT, event_extension_data));
    std::memset(event.event_extension_data, 0, sizeof event.event_extension_data);
    event.event_number = DAT_DTO_COMPLETION_EVENT;
    event.evd_handle = handle();
    DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    data.ep_handle = subject;
    data.user_cookie = context;
    data.status = static_cast<DAT_DTO_COMPLETION_STATUS>(status);
    data.transfered_length = length;
    data.operation = static_cast<DAT_DTOS>(operations[static_cast<size_t>(opcode)]);
}

// Dequeues an ordinary DTO completion without making a call. Returns false for any other event.
inline bool Evd::take_plain(DAT_EVENT& event) noexcept {
    if (front().kind != EventNode::Kind::cookie) [[unlikely]]
        return false;
    auto& cookie = static_cast<Cookie&>(front());
    if (cookie.opcode > Opcode::receive || cookie.pool->is_shared()) [[unlikely]]
        return false;
    pop();
    describe(cookie, event);
    cookie.pool->give_back_unshared(cookie);
    return true;
}

inline void Evd::take(DAT_EVENT& event) noexcept {
    if (!take_plain(event)) take_other(event);
}

// Polls the transport, and returns true if it advises a yield.
inline bool Evd::poll() noexcept {
    const bool yield = source() != nullptr && source()->poll() == CompletionSource::Advice::yield;
    merge_pushed();
    return yield;
}

// The fast path is split into several functions, so that the most frequent cases have no registers
// to save.
template <FastPath Fast>
DAT_RETURN Evd::dequeue(DAT_EVENT& event) noexcept {
    if (!lock().enter()) [[unlikely]]
        return dequeue_slow(event);
    if (!fast_path_) [[unlikely]] {
        lock().leave();
        return dequeue_slow(event);
    }
    return empty() ? poll_and_leave<Fast>(event) : take_and_leave(event);
}

template <FastPath Fast>
DAT_RETURN Evd::poll_and_leave(DAT_EVENT& event) noexcept {
    const CompletionSource::Advice advice = Fast::poll(*source());
    merge_pushed();
    if (!empty()) {
        counters.add(DispatcherCounter::dequeues_polled);
        return take_and_leave(event);
    }
    counters.add(DispatcherCounter::dequeues_empty);
    lock().leave();
    if (advice == CompletionSource::Advice::yield) [[unlikely]]
        return yield_and_return(dto_empty_code);
    return dto_empty_code;
}

inline DAT_RETURN Evd::take_and_leave(DAT_EVENT& event) noexcept {
    counters.add(DispatcherCounter::dequeues_found);
    if (!take_plain(event)) [[unlikely]]
        return take_other_and_leave(event);
    lock().leave();
    return DAT_SUCCESS;
}

}  // namespace dapple
