// The less frequent posting calls, and the slow path that handles errors, full queues and
// unconnected endpoints.
#include "provider/core/endpoint_post.hpp"

#include "provider/core/calls/entry.hpp"
#include "provider/core/memory/rmr.hpp"

namespace dapple {
namespace {

// uDAPL 2.1.10 gives this in every state that cannot post.
constexpr DAT_RETURN not_connected = error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED);

const Operands* operands_of(const WorkRequest& request, uint32_t length) {
    static constexpr Operands nowhere{.remote_key = placeholder_key};
    const bool is_rdma = request.opcode == Opcode::write || request.opcode == Opcode::read ||
                         request.opcode == Opcode::write_immediate;
    return is_rdma && length == 0 ? &nowhere : request.operands;
}

bool may_post(DAT_EP_STATE state) {
    return state == DAT_EP_STATE_CONNECTED || state == DAT_EP_STATE_DISCONNECTED;
}

}  // namespace

DAT_RETURN Endpoint::dispatch(Cookie& cookie, Segments segments,
                              const Operands* operands) noexcept {
    if (request_channel_ == nullptr) {
        requests.fail(cookie, DAT_DTO_ERR_FLUSHED, nullptr);
    } else if (const DAT_RETURN refused =
                   request_channel_->post_request(cookie, segments, operands)) {
        request_pool_->put_back(cookie);
        return refused;
    }
    requests_posted_ += 1;
    return DAT_SUCCESS;
}

DAT_RETURN Endpoint::dispatch_receive(Cookie& cookie, Segments segments) noexcept {
    if (state_ == DAT_EP_STATE_DISCONNECTED) {
        receives.fail(cookie, DAT_DTO_ERR_FLUSHED, nullptr);
    } else if (!channel_) {
        cookie.keep(segments);
        early_receives_.push(cookie);
    } else if (const DAT_RETURN refused = channel_->post_receive(cookie, segments)) {
        receives_posted_.remove(cookie.length);
        receive_pool_->put_back(cookie);
        return refused;
    }
    return DAT_SUCCESS;
}

DAT_RETURN Endpoint::dispatch_and_leave(Cookie& cookie, const DAT_LMR_TRIPLET& segment,
                                        const Operands* operands) noexcept {
    const DAT_RETURN outcome = dispatch(cookie, {&segment, 1}, operands);
    lock.leave();
    return outcome;
}

DAT_RETURN Endpoint::dispatch_receive_and_leave(Cookie& cookie,
                                                const DAT_LMR_TRIPLET& segment) noexcept {
    const DAT_RETURN outcome = dispatch_receive(cookie, {&segment, 1});
    lock.leave();
    return outcome;
}

DAT_RETURN Endpoint::post_slow(CountAndFlags list, const DAT_LMR_TRIPLET* first,
                               DAT_DTO_COOKIE context, OpcodeAndImmediate operation,
                               const Operands* operands) noexcept {
    const WorkRequest request{operation.opcode, {list.count, first}, context, list.flags,
                              operands,         operation.immediate};
    for (bool collected = false;; collected = true) {
        // A run of long posts would otherwise keep a progress thread waiting until it ended.
        lock.lock_last();
        std::unique_lock guard(lock, std::adopt_lock);
        if (!may_post(state_)) return not_connected;
        lock.note_use();
        uint32_t length = 0;
        if (const DAT_RETURN bad =
                request.segments.measure(request_pool_->segments(), longest_request_, length)) {
            return bad;
        }
        if (Cookie* const cookie = request_pool_->take()) {
            prepare(*cookie, request, length);
            return dispatch(*cookie, without_empty(request.segments.checked(), *cookie),
                            operands_of(request, length));
        }
        Evd* const evd = config_.request_evd.get();
        if (collected || evd == nullptr) return queue_full;
        // Suppressed requests that have completed give up their slots only when someone polls.
        guard.unlock();
        evd->collect();
    }
}

DAT_RETURN Endpoint::post_receive_slow(DAT_COUNT count, const DAT_LMR_TRIPLET* first,
                                       DAT_DTO_COOKIE context,
                                       DAT_COMPLETION_FLAGS flags) noexcept {
    const SegmentList segments{count, first};
    const std::lock_guard guard(lock);
    // The thread that prepares an endpoint is often not the one that will use it.
    if (request_channel_ != nullptr) lock.note_use();
    if (config_.srq) return error(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
    uint32_t length = 0;
    if (const DAT_RETURN bad = segments.measure(receive_pool_->segments(), UINT32_MAX, length)) {
        return bad;
    }
    Cookie* const cookie = receive_pool_->take();
    if (cookie == nullptr) return queue_full;
    prepare_receive(*cookie, length, context, flags);
    if (const DAT_RETURN refused =
            dispatch_receive(*cookie, without_empty(segments.checked(), *cookie))) {
        return refused;
    }
    if (fast_receive_floor_ != 0 && !within_watermarks(receives_held()) &&
        state_ == DAT_EP_STATE_CONNECTED)
        deadline_.start();
    return DAT_SUCCESS;
}

bool Endpoint::post_bind(DAT_RMR_HANDLE rmr, Window& window, const Binding& binding,
                         DAT_RMR_COOKIE context, DAT_COMPLETION_FLAGS flags) {
    require(static_cast<bool>(config_.request_evd),
            error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_REQUEST));
    require(!config_.connectionless(), invalid_handle<Endpoint>());
    {
        const ControlReleased released(ia().reactor);
        config_.request_evd->collect();
    }

    // The slot is taken first, so that a bind that is refused changes nothing.
    std::unique_lock guard = wait_for_lock(ia().reactor, lock);
    require(may_post(state_), not_connected);
    Cookie* const cookie = request_pool_->take();
    require(cookie != nullptr, queue_full);
    prepare(*cookie, {Opcode::bind, {}, context, flags}, 0);
    cookie->subject = rmr;

    const bool connected = request_channel_ != nullptr;
    if (connected) {
        guard.unlock();
        const DAT_RETURN refused =
            guarded("dat_rmr_bind", [&] { window.prepare(binding, *channel_); });
        guard = wait_for_lock(ia().reactor, lock);
        if (refused != DAT_SUCCESS) {
            request_pool_->put_back(*cookie);
            fail(refused);
        }
    }
    const Operands operands{.window = &window};
    const DAT_RETURN outcome = dispatch(*cookie, {}, &operands);
    require(outcome == DAT_SUCCESS, outcome);
    return connected;
}

namespace {

DAT_RETURN post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
                                     DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE context,
                                     DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                     DAT_RMR_CONTEXT key) {
    auto* const endpoint = called_as<Endpoint>(handle);
    if (endpoint == nullptr) return invalid_handle<Endpoint>();
    if (invalidate == DAT_FALSE)
        return endpoint->post({Opcode::send, {count, segments}, context, flags});
    if (!endpoint->ia().capabilities().send_invalidate) return error(DAT_MODEL_NOT_SUPPORTED);
    return endpoint->post(
        {Opcode::send_invalidate, {count, segments}, context, flags, nullptr, key});
}

DAT_RETURN post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET* sink,
                                 DAT_DTO_COOKIE context, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
    DAT_LMR_TRIPLET local{};
    const DAT_RETURN bad =
        control_call<Endpoint>("dat_ep_post_rdma_read_to_rmr", handle, [&](Endpoint& endpoint) {
            require(sink != nullptr, bad_argument(2));
            require(remote != nullptr, bad_argument(4));
            local = resolve_read_sink(endpoint.ia(), *sink);
        });
    if (bad != DAT_SUCCESS) return bad;
    const Operands operands{remote->virtual_address, remote->rmr_context};
    return called_as<Endpoint>(handle)->post(
        {Opcode::read, {1, &local}, context, flags, &operands});
}

}  // namespace

void install_post_calls(DAT_PROVIDER& table) noexcept {
    table.ep_post_send_with_invalidate_func = post_send_with_invalidate;
    table.ep_post_rdma_read_to_rmr_func = post_rdma_read_to_rmr;
}

}  // namespace dapple
