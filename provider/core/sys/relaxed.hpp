// A value with one writer at a time (whoever holds its lock) that others may read without the lock.
// It compiles to plain loads and stores.
#pragma once

#include <atomic>

#include "dat/common/sanitizers.hpp"

namespace dapple {

template <typename T>
class Relaxed {
public:
    constexpr Relaxed(T initial = T{}) noexcept : value_(initial) {}

    operator T() const noexcept { return get(); }
    T get() const noexcept { return value_.load(std::memory_order_relaxed); }

    Relaxed& operator=(T value) noexcept {
        value_.store(value, std::memory_order_relaxed);
        return *this;
    }
    void operator+=(T amount) noexcept {
#if defined(__x86_64__) && !DAPPLE_TSAN
        // This is one instruction, where compilers would emit three for an atomic load and store.
        // ThreadSanitizer does not see into assembly.
        static_assert(sizeof(T) == 4 || sizeof(T) == 8);
        if constexpr (sizeof(T) == 4) {
            asm("addl %1, %0" : "+m"(value_) : "er"(amount) : "cc");
        } else {
            asm("addq %1, %0" : "+m"(value_) : "er"(amount) : "cc");
        }
#else
        *this = static_cast<T>(get() + amount);
#endif
    }
    void operator-=(T amount) noexcept { *this += static_cast<T>(T{} - amount); }

private:
    std::atomic<T> value_;
};

}  // namespace dapple
