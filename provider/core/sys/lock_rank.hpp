// The order in which locks are taken. Sanitizer builds assert it, and other builds pay nothing.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "dat/common/sanitizers.hpp"

namespace dapple {

// A thread may wait for a lock only if it holds none of the same or a later rank. An attempt that
// can give up cannot deadlock, so it may be made in any order.
enum class LockRank : uint8_t {
    control,        // an IA's control lock, which is its Reactor
    open_adapters,  // the process's list of IAs
    evd,
    endpoint,
    srq,
    rail_watch,  // whether a progress thread watches the flow link's rails
    watchdog,
    link,  // a table that the connections of one kind of link share
    flow,
    flow_timers,
    task_queue,
    buffer_pool,
    srq_routes,     // the queue pairs of a verbs SRQ
    memory,         // tables of keys, windows and allocations
    cookie_return,  // the returned cookies of an SRQ
    async_evd,      // a pointer to an async or connection EVD, which may be another IA's
    evd_signal,     // an EVD's pointer to its CNO
    cno,
    wake_pool,
    timers,
    fork,           // Descriptor::ForkGuard
    registrations,  // the dat.conf entries that this library serves
    count,
};

// The part of a lock that checks its rank. Declare it [[no_unique_address]].
class RankCheck {
public:
#if DAPPLE_SANITIZED
    constexpr explicit RankCheck(LockRank rank) noexcept : rank_(static_cast<uint8_t>(rank)) {}

    void before_waiting() const noexcept {
        for (unsigned held = rank_; held < held_.size(); ++held) {
            if (held_[held] == 0) continue;
            std::fprintf(stderr,
                         "dapple: lock order violated: waiting for a lock of rank %u while holding "
                         "one of rank %u (see LockRank)\n",
                         rank_, held);
            std::abort();
        }
    }
    void acquired() const noexcept { ++held_[rank_]; }
    void released() const noexcept { --held_[rank_]; }

private:
    using Counts = std::array<uint8_t, static_cast<size_t>(LockRank::count)>;
    // With any other model, a thread's first use of this in a loaded library would allocate.
    [[gnu::tls_model("initial-exec")]] static inline thread_local Counts held_{};
    uint8_t rank_;

public:
#else
    constexpr explicit RankCheck(LockRank /*rank*/) noexcept {}

    void before_waiting() const noexcept {}
    void acquired() const noexcept {}
    void released() const noexcept {}
#endif

    // Records and returns the outcome of an attempt that can give up.
    bool tried(bool taken) const noexcept {
        if (taken) acquired();
        return taken;
    }
};

}  // namespace dapple
