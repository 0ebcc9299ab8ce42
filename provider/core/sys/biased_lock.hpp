// The lock of an endpoint or an EVD. Most are used by one thread nearly all the time, and that
// thread, the favourite, comes to take it with plain loads and stores.
//
// The favourite marks itself as inside and then checks that the bias still stands. Anyone else
// takes a spin lock, ends the bias and then looks for the mark. The fence that this needs on both
// sides is paid by the second alone, with membarrier(2).
#pragma once

#include <pthread.h>

#include <utility>

#include "provider/core/sys/spin_lock.hpp"

namespace dapple {

class BiasedLock {
public:
    // Until this has been called no lock is biased. It is quickest before any thread is started.
    static void enable_bias() noexcept;

    // Takes the lock if this thread is its favourite. As with lock(), it must not hold it already.
    bool enter() noexcept {
        const uintptr_t self = this_thread();
        if (biased_to_.load(std::memory_order_relaxed) != self) [[unlikely]]
            return false;
        inside_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (biased_to_.load(std::memory_order_acquire) == self) [[likely]]
            return true;
        leave();
        return false;
    }
    // unlock(), after enter(). Pairs with the acquire in favourite_is_inside().
    void leave() noexcept { inside_.store(false, std::memory_order_release); }

    void lock() noexcept {
        if (!enter()) lock_plainly();
    }
    // lock() for a polling loop, which gives way to threads that are waiting.
    void lock_last() noexcept {
        if (!enter()) lock_plainly_last();
    }
    bool try_lock() noexcept { return !favourite_is_inside() && (enter() || try_lock_plainly()); }
    void unlock() noexcept {
        if (!std::exchange(held_plainly_, false)) return leave();
        plain_.unlock();
    }

    // The holder is a consumer on the data path. Enough such turns in a row earn it the bias.
    void note_use() noexcept {
        if (held_plainly_ && ++streak_ >= price_) [[unlikely]]
            begin_bias();
    }

private:
    static uintptr_t this_thread() noexcept {
#if defined(__x86_64__) || defined(__aarch64__)
        return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
#else
        return static_cast<uintptr_t>(pthread_self());
#endif
    }

    bool favourite_is_inside() const noexcept { return inside_.load(std::memory_order_acquire); }
    void lock_plainly() noexcept;
    void lock_plainly_last() noexcept;
    bool try_lock_plainly() noexcept;

    // These need plain_.
    void end_bias() noexcept;
    void await_favourite() noexcept;
    void note_holder() noexcept;
    [[gnu::cold]] void begin_bias() noexcept;

    std::atomic<uintptr_t> biased_to_{0};
    std::atomic<bool> inside_{false};
    bool held_plainly_ = false;
    SpinLock plain_;

    // Never replaced, since a former favourite that was halfway through enter() would overwrite its
    // successor's mark.
    uintptr_t favourite_ = 0;
    uintptr_t last_holder_ = 0;
    uint16_t streak_ = 0;
    uint16_t price_ = 32;
};

}  // namespace dapple
