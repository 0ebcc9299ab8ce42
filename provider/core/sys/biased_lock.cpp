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
    // A seccomp filter has come since. A store buffer drains in far less time than this, which
    // each lock that is still biased costs once.
    bias_enabled = false;
    const Clock::time_point drained = Clock::now() + std::chrono::milliseconds(10);
    for (Backoff backoff; Clock::now() < drained;) backoff.pause();
}

}  // namespace

void BiasedLock::enable_bias() noexcept {
    bias_enabled = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void BiasedLock::lock_plainly() noexcept {
    plain_.lock();
    await_favourite();
}

void BiasedLock::lock_plainly_last() noexcept {
    plain_.lock_last();
    await_favourite();
}

bool BiasedLock::try_lock_plainly() noexcept {
    if (!plain_.try_lock()) return false;
    end_bias();
    if (favourite_is_inside()) {
        plain_.unlock();
        return false;
    }
    note_holder();
    return true;
}

void BiasedLock::await_favourite() noexcept {
    end_bias();
    for (Backoff backoff; favourite_is_inside();) backoff.pause();
    note_holder();
}

// This costs as much as some hundreds of atomic exchanges, and interrupts every running thread of
// the process, so the next bias is harder to earn.
void BiasedLock::end_bias() noexcept {
    constexpr int highest_price = 1 << 14;
    if (biased_to_.load(std::memory_order_relaxed) == 0) [[likely]]
        return;
    biased_to_ = 0;
    fence_all_threads();
    price_ = static_cast<uint16_t>(std::min(price_ * 2, highest_price));
}

void BiasedLock::note_holder() noexcept {
    held_plainly_ = true;
    if (std::exchange(last_holder_, this_thread()) != this_thread()) streak_ = 0;
}

void BiasedLock::begin_bias() noexcept {
    streak_ = 0;
    if (!bias_enabled || (favourite_ != 0 && favourite_ != this_thread())) return;
    favourite_ = this_thread();
    biased_to_.store(favourite_, std::memory_order_relaxed);
}

}  // namespace dapple
