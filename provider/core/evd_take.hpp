// Turns a completed cookie into its event. This is inline in both dequeue and wait.
#pragma once

#include <array>
#include <cstring>

#include "provider/core/evd.hpp"

namespace dapple {

// Whether describe() alone gives the whole event for this opcode.
constexpr bool is_plain(Opcode opcode) {
    static_assert(static_cast<int>(Opcode::send) == DAT_DTO_SEND &&
                  static_cast<int>(Opcode::write) == DAT_DTO_RDMA_WRITE &&
                  static_cast<int>(Opcode::read) == DAT_DTO_RDMA_READ &&
                  static_cast<int>(Opcode::receive) == DAT_DTO_RECEIVE);
    return opcode <= Opcode::receive;
}

inline void Evd::describe(const Cookie& cookie, DAT_DTOS operation, DAT_EVENT& event) noexcept {
    // The event is cleared in pieces, each short enough for plain stores. A single memset would be
    // a slow `rep stos`.
    DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    constexpr std::array<uint32_t, 2> number_and_padding{DAT_DTO_COMPLETION_EVENT, 0};
    std::memcpy(&event, number_and_padding.data(), offsetof(DAT_EVENT, evd_handle));
    constexpr size_t always_set = offsetof(DAT_DTO_COMPLETION_EVENT_DATA, operation);
    std::memset(reinterpret_cast<std::byte*>(&event.event_data) + always_set, 0,
                sizeof event.event_data - always_set);
    std::memset(event.event_extension_data, 0, sizeof event.event_extension_data);
    event.evd_handle = handle();
    data.ep_handle = cookie.subject;
    data.user_cookie = cookie.context;
    data.status = static_cast<DAT_DTO_COMPLETION_STATUS>(cookie.status);
    data.transfered_length = cookie.length;
    data.operation = operation;
}

// Dequeues an ordinary DTO completion without making a call. Returns false for any other event.
inline bool Evd::take_plain(DAT_EVENT& event) noexcept {
    if (front().kind != EventNode::Kind::cookie) [[unlikely]]
        return false;
    auto& cookie = static_cast<Cookie&>(front());
    const Opcode opcode = cookie.opcode;
    if (!is_plain(opcode)) [[unlikely]]
        return false;
    pop();
    describe(cookie, static_cast<DAT_DTOS>(opcode), event);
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
    const CompletionSource::Advice advice = Fast::poll(*this);
    if (!has_nothing()) {
        merge_pushed();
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
    if (!take_plain(event)) [[unlikely]]
        return take_other_and_leave(event);
    counters.add(DispatcherCounter::dequeues_found);
    lock().leave();
    return DAT_SUCCESS;
}

}  // namespace dapple
