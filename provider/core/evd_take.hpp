// From a completed cookie to its event. Inline, for dequeue and wait.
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

inline void Evd::describe(const Cookie& cookie, DAT_EVENT& event) const noexcept {
    const auto status = static_cast<DAT_DTO_COMPLETION_STATUS>(cookie.status);
    if (cookie.opcode == Opcode::bind) [[unlikely]] {
        event.event_number = DAT_RMR_BIND_COMPLETION_EVENT;
        event.event_data.rmr_completion_event_data = {cookie.subject, cookie.context, status};
        return;
    }
    event.event_number = DAT_DTO_COMPLETION_EVENT;
    event.event_data.dto_completion_event_data = {
        .ep_handle = cookie.subject,
        .user_cookie = cookie.context,
        .status = status,
        .transfered_length = cookie.length,
        .operation = standard_operation(cookie.opcode),
        .rmr_context = cookie.opcode == Opcode::receive_invalidate ? cookie.immediate : 0,
    };
    if (!is_standard(cookie.opcode)) ia().extension().describe(cookie, event);
}

[[gnu::always_inline]] inline void Evd::take(DAT_EVENT& event) noexcept {
    Notice& notice = pop();
    if (notice.kind == Notice::Kind::cookie) [[likely]] {
        // Two pieces, each short enough for plain stores; the whole would be a slow `rep stos`.
        std::memset(&event, 0, offsetof(DAT_EVENT, event_extension_data));
        std::memset(event.event_extension_data, 0, sizeof event.event_extension_data);
        auto& cookie = static_cast<Cookie&>(notice);
        describe(cookie, event);
        cookie.pool->give_back(cookie);
    } else {
        take_announcement(notice, event);
    }
    event.evd_handle = handle();
}

// True if the transport advises a yield.
inline bool Evd::poll() noexcept {
    const bool yield = source() != nullptr && source()->poll() == CompletionSource::Advice::yield;
    absorb();
    return yield;
}

}  // namespace dapple
