#include "provider/core/sys/spin_lock.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace dapple {

namespace {

[[gnu::tls_model("initial-exec")]] thread_local uint32_t yields = 16;

}  // namespace

// The kernel would otherwise lengthen each sleep by up to 50 us.
void Backoff::never_yield() noexcept {
    yields = 0;
    prctl(PR_SET_TIMERSLACK, 1);
}

void Backoff::pause() noexcept {
    constexpr uint32_t spins = 64;
    constexpr timespec nap{.tv_sec = 0, .tv_nsec = 15'000};
    if (rounds_ < spins) {
        cpu_relax();
    } else if (rounds_ < spins + yields) {
        sched_yield();
    } else {
        // Sleeping lets a holder of lower priority run. The raw call is no cancellation point.
        syscall(SYS_nanosleep, &nap, nullptr);
        return;
    }
    ++rounds_;
}

bool SpinLock::try_lock_until(Clock::time_point deadline) noexcept {
    waiters_.fetch_add(1, std::memory_order_relaxed);
    bool taken = false;
    for (Backoff backoff;; backoff.pause()) {
        taken = !is_held() && !held_.exchange(true, std::memory_order_acquire);
        if (taken || (deadline != Clock::time_point::max() && Clock::now() >= deadline)) break;
    }
    waiters_.fetch_sub(1, std::memory_order_relaxed);
    return rank_.tried(taken);
}

void SpinLock::lock_after_waiters() noexcept {
    // The wait is bounded, so that a stream of waiters cannot starve the poller in turn.
    constexpr int max_rounds = 96;
    Backoff backoff;
    for (int round = 0; round < max_rounds; ++round) {
        backoff.pause();
        if (!held_.load(std::memory_order_relaxed) && try_lock()) return;
    }
    lock();
}

}  // namespace dapple
