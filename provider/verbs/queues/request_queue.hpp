// The send queue of a connection. It posts requests, and completes them in the order of posting.
//
// Posting runs under the endpoint's lock, and completing under the EVD's. After the queue pair has
// been destroyed, flush() completes what is left.
#pragma once

#include <array>

#include "provider/core/spi/fast_path.hpp"
#include "provider/core/spi/report.hpp"
#include "provider/verbs/memory.hpp"
#include "provider/verbs/queues/device_queue.hpp"

namespace dapple::verbs {

class RequestQueue final : CompletionHandler, NonCopyable {
public:
    // The provider's own work requests need slots too: two markers, and a local invalidation before
    // each rebind of a type 2 window.
    static constexpr uint32_t markers = 2;
    static constexpr uint32_t max_rebinds = 14;

    RequestQueue(WorkQueue& work, Health& health, const ProtectionDomain& domain, uint32_t depth);
    uint32_t own_slots() const noexcept { return markers + rebind_slots_; }
    // `slots` is the depth of the device's queue.
    void attach(ibv_qp& qp, uint32_t slots);

    // ---- Under the endpoint's lock

    DAT_RETURN post(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    // The next three methods are the steps of post(), for the fast path. try_post() returns an
    // errno, and handle_post_error() must follow if that is not zero. `opcode` repeats the
    // cookie's, so that the compiler can drop the other cases when it is a constant.
    int try_post(Cookie& cookie, Opcode opcode, Segments segments,
                 const Operands* operands) noexcept;
    Declined last_post() const noexcept {
        return {&queue_.ring.back(), first_segment(queue_.request())};
    }
    [[gnu::cold]] DAT_RETURN handle_post_error(int problem) noexcept;

    // These two post a window's bind or invalidation. `before`, if given, is posted ahead of
    // `request` and gives the consumer no event. Neither can wait for room in the device's queue,
    // since the window may be freed as soon as the post returns.
    DAT_RETURN post_local(Cookie& cookie, ibv_send_wr request,
                          ibv_send_wr* before = nullptr) noexcept;
    DAT_RETURN post_bind(Cookie& cookie, ibv_mw& window, const ibv_mw_bind_info& info) noexcept;
    // Returns a zero-length RDMA Write, which changes nothing at the peer and needs no valid key.
    static ibv_send_wr empty_write() noexcept;

    // Posts a keepalive probe, unless one is outstanding.
    void post_probe() noexcept { post_marker(probe_); }
    // Starts the connection's state check once all earlier requests have completed. No request may
    // be posted afterwards.
    void drain() noexcept;
    // Follows the queue pair's move to the error state. Later requests are only kept for flush().
    void stop() noexcept;
    // Completes the remaining requests as flushed. With `unreported_succeeded`, unsignalled
    // requests that the device did not flush count as successful instead.
    void flush(bool unreported_succeeded) noexcept;

    // ---- Under the control lock alone

    void refill(BiasedLock& endpoint_lock, Completions& completions) noexcept;

    // ---- Under the EVD's lock

    // The uncompleted requests that a probe has to wait for.
    struct AheadOfProbe {
        uint64_t bytes = 0;
        bool needs_receive = false;
    };
    AheadOfProbe ahead_of_probe() const noexcept;
    // This needs the endpoint's lock too.
    void describe(ChannelReport& out) const;
    // The first request that failed for more than a flush. Its remote key and address went to the
    // device alone.
    const std::optional<RequestReport>& culprit() const noexcept { return culprit_; }

    // ---- Under any lock

    bool probe_outstanding() const noexcept { return probe_.outstanding; }
    // Returns whether a probe is outstanding with no request ahead of it.
    bool probe_is_first() const noexcept {
        return probe_.outstanding &&
               probe_.context.position == static_cast<uint32_t>(queue_.ring.head());
    }

    uint64_t posted() const noexcept { return queue_.ring.tail(); }
    uint64_t completed() const noexcept { return queue_.ring.head(); }
    bool idle() const noexcept { return queue_.ring.empty(); }
    // Returns whether stop() has been called and the device has completed all that it was given.
    bool all_reported() const noexcept { return queue_.ring.all_reported(); }
    bool has_failed(uint64_t position) const noexcept { return position >= first_failure_; }
    bool has_succeeded(uint64_t position) const noexcept {
        return position < queue_.ring.head() && !has_failed(position);
    }
    bool has_bound_windows() const noexcept { return has_bound_windows_; }

private:
    // A signalled, zero-length RDMA Write that the provider posts for itself. Its completion shows
    // that the unsignalled requests before it have completed.
    struct Marker final : CompletionHandler {
        explicit Marker(RequestQueue& owner) noexcept : queue(owner) { context.handler = this; }
        void complete(const ibv_wc& completion, EventQueue& held) noexcept override;

        RequestQueue& queue;
        WrContext context{};
        std::atomic<bool> outstanding{false};
    };

    // Handles the completions of the invalidations that precede rebinds.
    struct Invalidations final : CompletionHandler {
        explicit Invalidations(Health& owner) noexcept : health(owner) { context.handler = this; }
        void complete(const ibv_wc& completion, EventQueue& held) noexcept override;

        Health& health;
        WrContext context{};
        std::atomic<uint32_t> outstanding{0};
    };

    static constexpr bool uses_peer_receive(Opcode opcode) {
        return opcode == Opcode::send || opcode == Opcode::send_invalidate ||
               opcode == Opcode::write_immediate;
    }

    static constexpr unsigned flag_mask = 0xf;
    static constexpr auto verbs_flags = [] {
        std::array<uint8_t, flag_mask + 1> table{};
        for (unsigned flags = 0; flags <= flag_mask; ++flags) {
            if ((flags & DAT_COMPLETION_SUPPRESS_FLAG) == 0) table[flags] |= IBV_SEND_SIGNALED;
            if ((flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0)
                table[flags] |= IBV_SEND_SOLICITED;
            // A fenced request is never inline, because inline data is copied at the post, before
            // the Read that the fence waits for has delivered it.
            const bool fence = (flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0;
            table[flags] |= fence ? IBV_SEND_FENCE : IBV_SEND_INLINE;
        }
        return table;
    }();

    // Returns a request's verbs flags. Every nth suppressed request is signalled, so that its
    // completion frees the slots of those before it.
    unsigned flags_of(const Cookie& cookie) noexcept {
        const unsigned flags = verbs_flags[cookie.flags & flag_mask];
        if ((flags & IBV_SEND_SIGNALED) != 0 || --until_signal_ != 0) return flags;
        until_signal_ = signal_interval_;
        return flags | IBV_SEND_SIGNALED;
    }

    uint64_t record(Cookie& cookie, unsigned flags) noexcept {
        auto& context = cookie.scratch<WrContext>();
        context.handler = this;
        context.state = static_cast<WrContext::State>(flags & IBV_SEND_SIGNALED);
        context.position = static_cast<uint32_t>(queue_.ring.push(cookie));
        return context.id();
    }
    int submit(Cookie& cookie, unsigned flags) noexcept {
        queue_.request().send_flags = flags;
        queue_.request().wr_id = record(cookie, flags);
        return queue_.post();
    }
    // Posts a request that carries data to the peer, using only the verbs flags in `allowed`.
    int submit_outbound(Cookie& cookie, Segments segments, unsigned allowed = ~0U) noexcept {
        const bool fits = domain_.fits_inline(segments, cookie.length);
        // g++ 12 lays this out badly with [[likely]].
        if (__builtin_expect(fits && cookie.flags == 0, 1)) return submit(cookie, verbs_flags[0]);
        return submit_with(cookie, fits ? allowed : allowed & ~unsigned{IBV_SEND_INLINE});
    }
    [[gnu::noinline]] int submit_with(Cookie& cookie, unsigned allowed) noexcept {
        return submit(cookie, flags_of(cookie) & allowed);
    }

    void post_marker(Marker& marker) noexcept;
    DAT_RETURN result_of(int problem) noexcept;

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void complete_slow_path(const ibv_wc& completion, EventQueue& held) noexcept;
    void advance_to(uint32_t position, EventQueue& held) noexcept;
    void retire_front(DAT_DTO_COMPLETION_STATUS status, EventQueue* held) noexcept;

    WorkQueue& work_;
    Health& health_;
    const ProtectionDomain& domain_;
    DeviceQueue<ibv_send_wr> queue_;

    // ---- Guarded by the endpoint's lock

    uint32_t signal_interval_ = 1;
    uint32_t until_signal_ = 1;
    const uint32_t rebind_slots_;
    const unsigned read_flags_;
    Relaxed<bool> has_bound_windows_;
    // This is true while the drain marker waits for held requests. It needs the control lock too.
    bool drain_deferred_ = false;

    // ---- Guarded by the EVD's lock

    // The device has reported a completion for the request before this position, or for a marker at
    // it.
    uint64_t reported_up_to_ = 0;
    // This is true while a request before reported_up_to_ still awaits its own completion.
    bool backlog_ = false;
    // This is true once the drain marker has completed.
    bool drained_ = false;
    // This is true after a failure. From then on, a request without a completion counts as flushed.
    bool flushing_ = false;
    Relaxed<uint64_t> first_failure_{UINT64_MAX};

    Marker probe_{*this};
    Marker drain_marker_{*this};
    Invalidations invalidations_{health_};
    std::optional<RequestReport> culprit_;
};

inline int RequestQueue::try_post(Cookie& cookie, Opcode opcode, Segments segments,
                                  const Operands* operands) noexcept {
    // Verbs allows the solicited flag only on requests that consume a receive.
    constexpr unsigned one_sided = ~unsigned{IBV_SEND_SOLICITED};
    constexpr unsigned fetching = one_sided & ~unsigned{IBV_SEND_INLINE};
    ibv_send_wr& request = queue_.request();
    const auto set_remote = [&](ibv_wr_opcode verb) {
        request.opcode = verb;
        request.wr.rdma.remote_addr = operands->remote_address;
        request.wr.rdma.rkey = operands->remote_key;
    };
    set_gather_list(request, segments);
    switch (opcode) {
        case Opcode::send: request.opcode = IBV_WR_SEND; return submit_outbound(cookie, segments);
        case Opcode::write:
            set_remote(IBV_WR_RDMA_WRITE);
            return submit_outbound(cookie, segments, one_sided);
        case Opcode::write_immediate:
            set_remote(IBV_WR_RDMA_WRITE_WITH_IMM);
            // The value is not swapped to network order, because uDAPL 2.1.10 does not swap it
            // back.
            request.imm_data = cookie.immediate;
            return submit_outbound(cookie, segments);
        case Opcode::read:
            set_remote(IBV_WR_RDMA_READ);
            return submit(cookie, (flags_of(cookie) & fetching) | read_flags_);
        case Opcode::send_invalidate:
            request.opcode = IBV_WR_SEND_WITH_INV;
            request.invalidate_rkey = cookie.immediate;
            return submit_outbound(cookie, segments);
        case Opcode::fetch_add:
        case Opcode::compare_swap:
            request.opcode = opcode == Opcode::fetch_add ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                         : IBV_WR_ATOMIC_CMP_AND_SWP;
            request.wr.atomic = {.remote_addr = operands->remote_address,
                                 .compare_add = operands->operand,
                                 .swap = operands->swap,
                                 .rkey = operands->remote_key};
            return submit(cookie, flags_of(cookie) & fetching);
        // The cookie is recorded only because handle_post_error() expects to remove it.
        default: record(cookie, 0); return EOPNOTSUPP;
    }
}

}  // namespace dapple::verbs
