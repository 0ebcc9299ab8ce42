// A lock for short work: one atomic exchange to take, a plain store to release.
#pragma once

#include <atomic>
#include <cstdint>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/lock_rank.hpp"

namespace dapple {

inline void cpu_relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// Orders this thread's earlier stores before its later loads.
inline void full_fence() noexcept {
#if defined(__x86_64__)
    // This is cheaper than the mfence that some compilers choose, and as strong for ordinary
    // memory.
    asm volatile("lock orl $0, -64(%%rsp)" ::: "memory", "cc");
#else
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

// Waits for another thread that may not be running: spins, then yields, then sleeps.
class Backoff {
public:
    void pause() noexcept;
    // For a thread that may share its processor with a program that computes. After a yield it
    // would wait for the end of that program's time slice, whereas after a sleep it preempts.
    static void never_yield() noexcept;

private:
    uint32_t rounds_ = 0;
};

// Tries to take a lock for some milliseconds, for callers that could hang if they waited for it.
template <typename Lock>
bool lock_soon(Lock& lock) noexcept {
    constexpr int rounds = 256;
    Backoff backoff;
    for (int round = 0; round < rounds; ++round) {
        if (lock.try_lock()) return true;
        backoff.pause();
    }
    return false;
}

class SpinLock {
public:
    constexpr explicit SpinLock(LockRank rank) noexcept : rank_(rank) {}

    void lock() noexcept {
        rank_.before_waiting();
        if (!rank_.tried(!held_.exchange(true, std::memory_order_acquire))) [[unlikely]]
            try_lock_until(Clock::time_point::max());
    }

    // Fails while threads wait in lock(), since a polling loop would otherwise starve them.
    bool try_lock() noexcept {
        return waiters_.load(std::memory_order_relaxed) == 0 &&
               rank_.tried(!held_.exchange(true, std::memory_order_acquire));
    }

    // Takes the lock after the threads that already wait for it. Polling loops use this.
    void lock_last() noexcept {
        rank_.before_waiting();
        if (!try_lock()) [[unlikely]]
            lock_after_waiters();
    }

    // Waits in turn as lock() does, but only until `deadline`.
    [[gnu::cold]] bool try_lock_until(Clock::time_point deadline) noexcept;

    void unlock() noexcept {
        rank_.released();
        held_.store(false, std::memory_order_release);
    }
    bool is_held() const noexcept { return held_.load(std::memory_order_relaxed); }

private:
    [[gnu::cold]] void lock_after_waiters() noexcept;

    std::atomic<bool> held_{false};
    std::atomic<uint16_t> waiters_{0};
    [[no_unique_address]] RankCheck rank_;
};

}  // namespace dapple
