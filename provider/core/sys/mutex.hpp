// A std::mutex with a rank.
#pragma once

#include <condition_variable>
#include <mutex>

#include "provider/core/sys/lock_rank.hpp"

namespace dapple {

class Mutex {
public:
    constexpr explicit Mutex(LockRank rank) noexcept : rank_(rank) {}

    void lock() noexcept {
        rank_.before_waiting();
        mutex_.lock();
        rank_.acquired();
    }
    bool try_lock() noexcept { return rank_.tried(mutex_.try_lock()); }
    void unlock() noexcept {
        rank_.released();
        mutex_.unlock();
    }

    // Releases this mutex, which the caller holds, until `condition` is notified and `done()`.
    template <typename Predicate>
    void wait(std::condition_variable& condition, Predicate done) noexcept {
        std::unique_lock held(mutex_, std::adopt_lock);
        condition.wait(held, done);
        held.release();
    }

private:
    std::mutex mutex_;
    [[no_unique_address]] RankCheck rank_;
};

}  // namespace dapple
