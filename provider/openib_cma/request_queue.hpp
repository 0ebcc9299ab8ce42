// The send queue of a connection: posts requests, and completes them in the order of posting.
//
// Posting runs under the endpoint's lock and completing under the EVD's, until stop(). Once the
// queue pair is destroyed, flush() finishes what is left.
#pragma once

#include <array>

#include "provider/core/spi/fast_path.hpp"
#include "provider/openib_cma/health.hpp"
#include "provider/openib_cma/memory.hpp"
#include "provider/openib_cma/posted_ring.hpp"
#include "provider/openib_cma/ticket.hpp"

namespace dapple::verbs {

class RequestQueue final : Sink, NonCopyable {
public:
    // Work that the consumer does not see needs slots too: two beacons, and an invalidation in
    // front of each rebind of a type 2 window.
    static constexpr uint32_t beacons = 2;
    static constexpr uint32_t most_rebinds = 14;
    static constexpr uint32_t most_hidden = beacons + most_rebinds;
    static uint32_t slots_for(uint32_t depth, const Device& device) noexcept;

    RequestQueue(WorkQueue& work, Health& health, const Domain& domain, uint32_t depth);
    void attach(ibv_qp* qp) noexcept { qp_ = qp; }

    // ---- Under the endpoint's lock

    DAT_RETURN post(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    // The steps of post() for a transfer. offer() returns an errno, and resolve() must follow one.
    // `opcode` repeats the cookie's, so that a constant leaves only its own case.
    int offer(Cookie& cookie, Opcode opcode, Segments segments, const Operands* operands) noexcept;
    Declined last_offer() const noexcept { return {&ring_.back(), first_segment(request_)}; }
    [[gnu::cold]] DAT_RETURN resolve(int problem) noexcept;

    // For windows. `before` goes unseen in front of `request`.
    DAT_RETURN post_local(Cookie& cookie, ibv_send_wr request,
                          ibv_send_wr* before = nullptr) noexcept;
    DAT_RETURN post_bind(Cookie& cookie, ibv_mw& window, const ibv_mw_bind_info& info) noexcept;
    // A request that changes nothing at the peer, and whose key is not checked.
    static ibv_send_wr empty_write() noexcept;

    // Makes the device find out whether the peer still answers.
    void post_probe() noexcept { post_beacon(probe_); }
    // Whether a probe is unanswered although no request, such as a Send that waits for a receive,
    // holds it up.
    bool probe_is_ignored() const noexcept {
        return probe_.outstanding && probe_.ticket.position == static_cast<uint32_t>(ring_.head());
    }
    // Asks for a review once all earlier requests have completed. No request may follow.
    void post_fence() noexcept { post_beacon(fence_); }
    // Later requests only wait for flush().
    void stop() noexcept;
    // With `silence_is_success`, unsignalled requests that the device has not flushed are done.
    void flush(bool silence_is_success) noexcept;

    // ---- Under any lock

    uint64_t posted() const noexcept { return ring_.tail(); }
    uint64_t completed() const noexcept { return ring_.head(); }
    bool idle() const noexcept { return ring_.empty(); }
    // After stop(): whether the device has answered for all that it was given.
    bool settled() const noexcept { return ring_.settled(); }
    bool has_failed(uint64_t position) const noexcept { return position >= first_failure_; }
    bool has_succeeded(uint64_t position) const noexcept {
        return position < ring_.head() && !has_failed(position);
    }
    bool has_bound_windows() const noexcept { return has_bound_windows_; }

private:
    // A signalled empty Write of our own. Its completion vouches for the requests before it.
    struct Beacon final : Sink {
        explicit Beacon(RequestQueue& owner) noexcept : queue(owner) { ticket.sink = this; }
        void complete(const ibv_wc& completion, EventQueue& held) noexcept override;

        RequestQueue& queue;
        Ticket ticket{};
        std::atomic<bool> outstanding{false};
    };

    // Hears of the unseen invalidations.
    struct Invalidations final : Sink {
        explicit Invalidations(Health& owner) noexcept : health(owner) { ticket.sink = this; }
        void complete(const ibv_wc& completion, EventQueue& held) noexcept override;

        Health& health;
        Ticket ticket{};
        std::atomic<uint32_t> outstanding{0};
    };

    static constexpr unsigned flag_mask = 0xf;
    static constexpr auto verbs_flags = [] {
        std::array<uint8_t, flag_mask + 1> table{};
        for (unsigned flags = 0; flags <= flag_mask; ++flags) {
            if ((flags & DAT_COMPLETION_SUPPRESS_FLAG) == 0) table[flags] |= IBV_SEND_SIGNALED;
            if ((flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0)
                table[flags] |= IBV_SEND_SOLICITED;
            // Inline data is copied at the post, before the Read that a fence waits for.
            const bool fence = (flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0;
            table[flags] |= fence ? IBV_SEND_FENCE : IBV_SEND_INLINE;
        }
        return table;
    }();

    // Every nth suppressed request is signalled, to free the slots of those before it.
    unsigned flags_of(const Cookie& cookie) noexcept {
        const unsigned flags = verbs_flags[cookie.flags & flag_mask];
        if ((flags & IBV_SEND_SIGNALED) != 0 || --until_signal_ != 0) return flags;
        until_signal_ = signal_interval_;
        return flags | IBV_SEND_SIGNALED;
    }

    uint64_t enter(Cookie& cookie, unsigned flags) noexcept {
        auto& ticket = cookie.scratch<Ticket>();
        ticket.sink = this;
        ticket.state = static_cast<Ticket::State>(flags & IBV_SEND_SIGNALED);
        ticket.position = static_cast<uint32_t>(ring_.push(cookie));
        return ticket.id();
    }
    int submit(Cookie& cookie, unsigned flags) noexcept {
        request_.send_flags = flags;
        request_.wr_id = enter(cookie, flags);
        if (qp_ == nullptr) [[unlikely]]
            return ENOTCONN;
        return ibv_post_send(qp_, &request_, &refused_);
    }
    // For a request that carries data to the peer, and may have the verbs flags `allowed`.
    int submit_outbound(Cookie& cookie, unsigned allowed = ~0U) noexcept {
        const bool fits = domain_.fits_inline(cookie.length);
        if (fits && cookie.flags == 0) [[likely]]
            return submit(cookie, verbs_flags[0]);
        return submit(cookie,
                      flags_of(cookie) & allowed & (fits ? ~0U : ~unsigned{IBV_SEND_INLINE}));
    }

    void post_beacon(Beacon& beacon) noexcept;
    [[gnu::cold]] DAT_RETURN hold() noexcept;
    [[gnu::cold]] DAT_RETURN refuse(int problem) noexcept;

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void complete_irregular(const ibv_wc& completion, EventQueue& held) noexcept;
    void advance_to(uint32_t position, EventQueue& held) noexcept;
    void retire_front(DAT_DTO_COMPLETION_STATUS status, EventQueue* held) noexcept;

    WorkQueue& work_;
    Health& health_;
    const Domain& domain_;
    PostedRing ring_;

    // The posters'.
    ibv_qp* qp_ = nullptr;  // null once stopped
    ibv_send_wr request_{};
    ibv_send_wr* refused_ = nullptr;
    const uint32_t signal_interval_;
    uint32_t until_signal_;
    const uint32_t rebind_slots_;
    const unsigned read_flags_;
    Relaxed<bool> has_bound_windows_;

    // The pollers'.
    uint64_t horizon_ = 0;   // the device has reported on something at or beyond this position
    bool backlog_ = false;   // the head is short of the horizon
    bool fenced_ = false;    // the fence has completed
    bool flushing_ = false;  // something has failed, so silence no longer means success
    Relaxed<uint64_t> first_failure_{UINT64_MAX};

    Beacon probe_{*this};
    Beacon fence_{*this};
    Invalidations invalidations_{health_};
};

inline int RequestQueue::offer(Cookie& cookie, Opcode opcode, Segments segments,
                               const Operands* operands) noexcept {
    // Verbs allows the solicited bit only where a receive is used up.
    constexpr unsigned one_sided = ~unsigned{IBV_SEND_SOLICITED};
    constexpr unsigned fetching = one_sided & ~unsigned{IBV_SEND_INLINE};
    const auto aim = [&](ibv_wr_opcode verb) {
        request_.opcode = verb;
        request_.wr.rdma.remote_addr = operands->remote_address;
        request_.wr.rdma.rkey = operands->remote_key;
    };
    request_.sg_list = as_gather_list(segments);
    request_.num_sge = static_cast<int>(segments.size());
    switch (opcode) {
        case Opcode::send: request_.opcode = IBV_WR_SEND; return submit_outbound(cookie);
        case Opcode::write: aim(IBV_WR_RDMA_WRITE); return submit_outbound(cookie, one_sided);
        case Opcode::write_immediate:
            aim(IBV_WR_RDMA_WRITE_WITH_IMM);
            // Not swapped to network order, since uDAPL 2.1.10 does not swap it back.
            request_.imm_data = cookie.immediate;
            return submit_outbound(cookie);
        case Opcode::read:
            aim(IBV_WR_RDMA_READ);
            return submit(cookie, (flags_of(cookie) & fetching) | read_flags_);
        case Opcode::send_invalidate:
            request_.opcode = IBV_WR_SEND_WITH_INV;
            request_.invalidate_rkey = cookie.immediate;
            return submit_outbound(cookie);
        case Opcode::fetch_add:
        case Opcode::compare_swap:
            request_.opcode = opcode == Opcode::fetch_add ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                          : IBV_WR_ATOMIC_CMP_AND_SWP;
            request_.wr.atomic = {.remote_addr = operands->remote_address,
                                  .compare_add = operands->operand,
                                  .swap = operands->swap,
                                  .rkey = operands->remote_key};
            return submit(cookie, flags_of(cookie) & fetching);
        // resolve() takes it out again.
        default: enter(cookie, 0); return EOPNOTSUPP;
    }
}

}  // namespace dapple::verbs
