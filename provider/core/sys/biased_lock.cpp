#include "provider/core/sys/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "provider/core/sys/basics.hpp"

namespace dapple {
namespace {

std::atomic<bool> bias_enabled{false};

bool membarrier(membarrier_cmd command) noexcept {
    const int saved = errno;
    const bool done = syscall(SYS_membarrier, command, 0, 0) == 0;
    errno = saved;
    return done;
}

void fence_all_threads() noexcept {
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
    // A seccomp filter installed since enable_bias() has denied the call. Store buffers drain in
    // far less time than this wait, which each lock that is still biased pays once.
    bias_enabled = false;
    const Clock::time_point drained = Clock::now() + std::chrono::milliseconds(10);
    for (Backoff backoff; Clock::now() < drained;) backoff.pause();
}

}  // namespace

void BiasedLock::enable_bias() noexcept {
    bias_enabled = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void BiasedLock::lock_unbiased() noexcept {
    fallback_.lock();
    take_over(Clock::time_point::max());
}

void BiasedLock::lock_unbiased_last() noexcept {
    fallback_.lock_last();
    take_over(Clock::time_point::max());
}

bool BiasedLock::try_lock_unbiased() noexcept {
    return fallback_.try_lock() && take_over(Clock::time_point::min());
}

bool BiasedLock::try_lock_for(Clock::duration limit) noexcept {
    if (enter()) return true;
    const Clock::time_point deadline = Clock::now() + limit;
    return fallback_.try_lock_until(deadline) && take_over(deadline);
}

// Releases fallback_ and returns false if the bias owner is still inside at the deadline.
bool BiasedLock::take_over(Clock::time_point deadline) noexcept {
    revoke_bias();
    for (Backoff backoff; owner_is_inside(); backoff.pause()) {
        if (Clock::now() < deadline) continue;
        fallback_.unlock();
        return false;
    }
    held_unbiased_ = true;
    if (std::exchange(last_holder_, current_thread()) != current_thread()) consecutive_uses_ = 0;
    return true;
}

// The fence costs as much as some hundreds of atomic exchanges, and interrupts every running thread
// of the process. So if the bias lasted too briefly to save that much, a thread needs twice as many
// uses in a row to get it again.
void BiasedLock::revoke_bias() noexcept {
    constexpr int max_threshold = 1 << 14;
    constexpr auto worthwhile_bias = std::chrono::microseconds(100);
    if (bias_.load(std::memory_order_relaxed) == 0) [[likely]]
        return;
    bias_ = 0;
    const bool repaid = Clock::now() - biased_at_ > worthwhile_bias;
    fence_all_threads();
    threshold_ = static_cast<uint16_t>(
        std::clamp<int>(repaid ? threshold_ / 2 : threshold_ * 2, min_threshold, max_threshold));
}

void BiasedLock::begin_bias() noexcept {
    consecutive_uses_ = 0;
    const uintptr_t self = current_thread();
    const auto owner = std::ranges::find_if(
        owners_, [self](uintptr_t thread) { return thread == self || thread == 0; });
    if (!bias_enabled || owner == owners_.end()) return;
    *owner = self;
    biased_at_ = Clock::now();
    bias_.store(self + (owner - owners_.begin()), std::memory_order_relaxed);
}

}  // namespace dapple
