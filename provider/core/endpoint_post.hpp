// Posting to an endpoint. Inline, so that each call's constants fold away.
#pragma once

#include "provider/core/endpoint.hpp"

namespace dapple {

// With no segments the remote triplet is not read, and may be null. Its length is never used.
inline bool aim(Operands& operands, DAT_COUNT segments, const DAT_RMR_TRIPLET* remote) noexcept {
    if (segments == 0) return true;
    if (remote == nullptr) return false;
    operands.remote_address = remote->virtual_address;
    operands.remote_key = remote->rmr_context;
    return true;
}

inline void Endpoint::prepare(Cookie& cookie, const Request& request, uint32_t length) noexcept {
    cookie.prepare(request.opcode, request.flags, (request.flags & quiet_requests_) == 0, length,
                   request.context, handle());
    cookie.immediate = request.immediate;
}

inline void Endpoint::prepare_receive(Cookie& cookie, uint32_t length, DAT_DTO_COOKIE context,
                                      DAT_COMPLETION_FLAGS flags) noexcept {
    cookie.prepare(Opcode::receive, 0, (flags & quiet_receives_) == 0, length, context, handle());
}

// The fast path is one segment with data, an open channel and a free slot. It makes no call before
// the channel's, so that it has few registers to save.
[[gnu::always_inline]] inline DAT_RETURN Endpoint::post(const Request& request) noexcept {
    const auto [opcode, segments, context, flags, operands, immediate] = request;
    if (segments.count == 1 && segments.first != nullptr && lock.try_lock_first()) [[likely]] {
        const uint32_t length = segments.first->segment_length;
        Channel* const channel = request_channel_;
        Cookie* const cookie = channel != nullptr && length - 1 < longest_request_
                                   ? request_pool_->take_used()
                                   : nullptr;
        if (cookie != nullptr) [[likely]] {
            prepare(*cookie, request, length);
            ++requests_posted_;
            const DAT_RETURN refused =
                channel->post_request(*cookie, {segments.first, 1}, operands);
            if (refused != DAT_SUCCESS) [[unlikely]] {
                --requests_posted_;
                request_pool_->put_back(*cookie);
            }
            lock.unlock();
            return refused;
        }
        lock.unlock();
    }
    return post_any(segments.count, segments.first, context, flags, operands, {opcode, immediate});
}

[[gnu::always_inline]] inline DAT_RETURN Endpoint::post_receive(
    SegmentList segments, DAT_DTO_COOKIE context, DAT_COMPLETION_FLAGS flags) noexcept {
    if (segments.count == 1 && segments.first != nullptr && lock.try_lock_first()) [[likely]] {
        const uint32_t length = segments.first->segment_length;
        Channel* const channel = receive_channel_;
        Cookie* const cookie =
            channel != nullptr && length != 0 ? receive_pool_->take_used() : nullptr;
        if (cookie != nullptr) [[likely]] {
            prepare_receive(*cookie, length, context, flags);
            const DAT_RETURN refused = channel->post_receive(*cookie, {segments.first, 1});
            if (refused == DAT_SUCCESS) [[likely]] {
                receives_posted_.add(length);
            } else {
                receive_pool_->put_back(*cookie);
            }
            lock.unlock();
            return refused;
        }
        lock.unlock();
    }
    return post_any_receive(segments, context, flags);
}

}  // namespace dapple
