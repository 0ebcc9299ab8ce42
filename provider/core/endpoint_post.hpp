// The fast path of posting to an endpoint. It is inline, so that each call's constants fold away.
#pragma once

#include "provider/core/endpoint.hpp"

namespace dapple {

// Copies the remote address and key into `operands`, or returns false if they are missing. With no
// segments the triplet is not read, and may be null. Its length is never used.
inline bool set_remote(Operands& operands, DAT_COUNT segments,
                       const DAT_RMR_TRIPLET* remote) noexcept {
    if (remote == nullptr) [[unlikely]]
        return segments == 0;
    if (segments == 0) [[unlikely]]
        return true;
    operands.remote_address = remote->virtual_address;
    operands.remote_key = remote->rmr_context;
    return true;
}

inline bool lacks(DAT_COMPLETION_FLAGS flags, uint8_t mask) noexcept {
    return static_cast<uint8_t>(static_cast<uint8_t>(flags) & mask) == 0;
}

inline void Endpoint::prepare(Cookie& cookie, const WorkRequest& request,
                              uint32_t length) noexcept {
    cookie.prepare(request.opcode, request.flags, lacks(request.flags, unsignalled_requests_),
                   length, request.context);
    if (request.opcode != Opcode::send) cookie.immediate = request.immediate;
}

inline void Endpoint::prepare_receive(Cookie& cookie, uint32_t length, DAT_DTO_COOKIE context,
                                      DAT_COMPLETION_FLAGS flags) noexcept {
    cookie.prepare(Opcode::receive, 0, lacks(flags, unsignalled_receives_), length, context);
    // With this, a receive's four constant bytes take one store instead of two.
    cookie.segment_count = 0;
    receives_posted_.add(length);
}

inline DAT_RETURN Endpoint::post(const WorkRequest& request) noexcept {
    // A copy of the whole union would make g++ keep `request` on the stack.
    const DAT_DTO_COOKIE context{.as_64 = request.context.as_64};
    return post_slow({request.segments.count, request.flags}, request.segments.first, context,
                     {request.opcode, request.immediate}, request.operands);
}

// The fast path needs the thread that owns the lock's bias, exactly one non-empty segment, an
// established connection and a recycled cookie.
template <FastPath Fast>
DAT_RETURN Endpoint::post(const WorkRequest& request) noexcept {
    const DAT_LMR_TRIPLET* const segment = request.segments.first;
    if (request.segments.count != 1 || segment == nullptr || !lock.enter()) [[unlikely]]
        return post(request);
    const uint32_t length = segment->segment_length;
    Cookie* const taken =
        length - 1 < longest_fast_request_ ? request_pool_->take_recycled() : nullptr;
    if (taken == nullptr) [[unlikely]] {
        lock.leave();
        return post(request);
    }
    prepare(*taken, request, length);
    const Declined declined =
        Fast::post_request(request_channel_, *taken, request.opcode, *segment, request.operands);
    if (declined.cookie != nullptr) [[unlikely]]
        return dispatch_and_leave(*declined.cookie, *declined.segment, request.operands);
    requests_posted_ += 1;
    lock.leave();
    return DAT_SUCCESS;
}

template <FastPath Fast>
DAT_RETURN Endpoint::post_receive(SegmentList segments, DAT_DTO_COOKIE context,
                                  DAT_COMPLETION_FLAGS flags) noexcept {
    if (segments.count != 1 || segments.first == nullptr || !lock.enter()) [[unlikely]]
        return post_receive_slow(segments.count, segments.first, context, flags);
    const uint32_t length = segments.first->segment_length;
    Cookie* const taken = length > fast_receive_floor_ ? receive_pool_->take_recycled() : nullptr;
    if (taken == nullptr) [[unlikely]] {
        lock.leave();
        return post_receive_slow(1, segments.first, context, flags);
    }
    prepare_receive(*taken, length, context, flags);
    const Declined declined = Fast::post_receive(request_channel_, *taken, *segments.first);
    if (declined.cookie != nullptr) [[unlikely]]
        return dispatch_receive_and_leave(*declined.cookie, *declined.segment);
    lock.leave();
    return DAT_SUCCESS;
}

}  // namespace dapple
