// The lock of an endpoint or an EVD. Most of these are used by one thread nearly all the time, so
// that thread becomes the bias owner, and then takes the lock with plain loads and stores.
//
// The owner sets its mark and then checks that the bias still stands. Any other thread takes a spin
// lock, revokes the bias and then looks for the mark. Both sides need a fence between their two
// steps, and the revoking thread pays for both with membarrier(2).
//
// A former owner may be suspended between its first check and its mark, and set that mark at any
// later time. Each thread that has owned the bias therefore keeps a mark of its own, and the bias
// can move among at most `max_owners` threads. tests/unit/biased_lock.pml models the protocol.
#pragma once

#include <array>
#include <utility>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/spin_lock.hpp"
#include "provider/core/sys/thread.hpp"

namespace dapple {

class BiasedLock {
public:
    static constexpr size_t max_owners = sizeof(uint64_t);

    explicit BiasedLock(LockRank rank) noexcept : fallback_(rank), rank_(rank) {}

    // No lock is biased until this has been called. It is quickest before any thread is started.
    static void enable_bias() noexcept;

    // Takes the lock if this thread owns the bias. The thread must not hold the lock already.
    bool enter() noexcept {
        const uintptr_t bias = bias_.load(std::memory_order_relaxed);
        uintptr_t index = bias ^ current_thread();
        if (index >= max_owners) [[unlikely]]
            return false;
        __atomic_store_n(mark(index), uint8_t{1}, __ATOMIC_RELAXED);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (rank_.tried(bias_is(bias))) [[likely]]
            return true;
        // Without this, g++ spends an instruction above on an address for both stores to share.
        asm("" : "+r"(index));
        __atomic_store_n(mark(index), uint8_t{0}, __ATOMIC_RELEASE);
        return false;
    }
    // Releases the lock after enter(). Any other mark that this clears is a former owner's, which
    // is about to fail its check. The release pairs with the acquire in owner_is_inside().
    void leave() noexcept {
        rank_.released();
        __atomic_store_n(&marks_, uint64_t{0}, __ATOMIC_RELEASE);
    }

    void lock() noexcept {
        rank_.before_waiting();
        if (!enter()) lock_unbiased();
    }
    // Takes the lock for a polling loop, after any threads that are already waiting for it.
    void lock_last() noexcept {
        rank_.before_waiting();
        if (!enter()) lock_unbiased_last();
    }
    bool try_lock() noexcept { return !owner_is_inside() && (enter() || try_lock_unbiased()); }
    // Waits in turn as lock() does, but gives up on a holder that is stuck, as in a page fault.
    bool try_lock_for(Clock::duration limit) noexcept;
    void unlock() noexcept {
        if (!std::exchange(held_unbiased_, false)) return leave();
        fallback_.unlock();
    }

    // Any thread may ask this, and the answer may be out of date at once.
    bool is_held() const noexcept { return owner_is_inside() || fallback_.is_held(); }

    // The holder is a consumer on the data path. After enough such uses in a row it gets the bias.
    void note_use() noexcept {
        if (held_unbiased_ && ++consecutive_uses_ >= threshold_) [[unlikely]]
            begin_bias();
    }

private:
    uint8_t* mark(uintptr_t index) noexcept { return reinterpret_cast<uint8_t*>(&marks_) + index; }
    bool owner_is_inside() const noexcept {
        return __atomic_load_n(&marks_, __ATOMIC_ACQUIRE) != 0;
    }
    // Only this thread can have given itself the bias, so the load needs no ordering of its own.
    bool bias_is(uintptr_t expected) const noexcept {
#if defined(__x86_64__)
        // Compilers do not fold an atomic load into the comparison.
        bool equal = false;
        asm volatile("cmpq %2, %1" : "=@ccz"(equal) : "m"(bias_), "r"(expected) : "memory");
        return equal;
#else
        return bias_.load(std::memory_order_acquire) == expected;
#endif
    }

    void lock_unbiased() noexcept;
    void lock_unbiased_last() noexcept;
    bool try_lock_unbiased() noexcept;

    // These need fallback_.
    bool take_over(Clock::time_point deadline) noexcept;
    void revoke_bias() noexcept;
    [[gnu::cold]] void begin_bias() noexcept;

    static constexpr uint16_t min_threshold = 32;

    std::atomic<uintptr_t> bias_{0};  // the owner's current_thread() plus its index in owners_
    uint64_t marks_ = 0;              // one byte for each of owners_
    bool held_unbiased_ = false;
    SpinLock fallback_;
    [[no_unique_address]] RankCheck rank_;  // fallback_ records its own holder

    uint16_t consecutive_uses_ = 0;
    uint16_t threshold_ = min_threshold;
    uintptr_t last_holder_ = 0;
    Clock::time_point biased_at_;
    std::array<uintptr_t, max_owners> owners_{};
};

}  // namespace dapple
