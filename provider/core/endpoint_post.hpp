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

[[gnu::always_inline]] inline DAT_RETURN Endpoint::post(const Request& request) noexcept {
    lock.lock();
    uint32_t length = 0;
    Cookie* cookie = nullptr;
    if (request_channel_ == nullptr ||
        request.segments.measure(request_pool_->segments(), longest_request_, length) !=
            DAT_SUCCESS ||
        (cookie = request_pool_->take()) == nullptr) [[unlikely]] {
        lock.unlock();
        return post_slowly(request);
    }
    prepare(*cookie, request, length);
    const DAT_RETURN outcome =
        request_channel_->post_request(*cookie, request.segments.checked(), request.operands);
    if (outcome == DAT_SUCCESS) [[likely]] {
        ++requests_posted_;
    } else {
        request_pool_->put_back(*cookie);
    }
    lock.unlock();
    return outcome;
}

[[gnu::always_inline]] inline DAT_RETURN Endpoint::post_receive(
    SegmentList segments, DAT_DTO_COOKIE context, DAT_COMPLETION_FLAGS flags) noexcept {
    lock.lock();
    uint32_t length = 0;
    Cookie* cookie = nullptr;
    if (receive_channel_ == nullptr ||
        segments.measure(receive_pool_->segments(), UINT32_MAX, length) != DAT_SUCCESS ||
        (cookie = receive_pool_->take()) == nullptr) [[unlikely]] {
        lock.unlock();
        return post_receive_slowly(segments, context, flags);
    }
    prepare_receive(*cookie, length, context, flags);
    const DAT_RETURN outcome = receive_channel_->post_receive(*cookie, segments.checked());
    if (outcome == DAT_SUCCESS) [[likely]] {
        receives_posted_.add(length);
    } else {
        receive_pool_->put_back(*cookie);
    }
    lock.unlock();
    return outcome;
}

}  // namespace dapple
