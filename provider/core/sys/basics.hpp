// Small vocabulary shared by the core and the transports.
#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <span>
#include <utility>

namespace dapple {

using Clock = std::chrono::steady_clock;
using Bytes = std::span<const std::byte>;

inline constexpr size_t cache_line = 64;

// The first value of a counter that wraps, so that every run crosses the wrap and none is the first
// to do so after months.
template <typename T>
inline constexpr T just_below_wrap = std::numeric_limits<T>::max() - 2;

// Base of objects that others point to: neither copied nor moved.
class NonCopyable {
public:
    NonCopyable(const NonCopyable&) = delete;
    NonCopyable& operator=(const NonCopyable&) = delete;

protected:
    NonCopyable() = default;
    ~NonCopyable() = default;
};

// Base of interfaces.
class Interface : public NonCopyable {
public:
    virtual ~Interface() = default;
};

// Fills `out` from the kernel's generator. Throws Failure.
void fill_random(std::span<std::byte> out);

template <typename T>
T random_value() {
    T value{};
    fill_random(std::as_writable_bytes(std::span(&value, 1)));
    return value;
}

}  // namespace dapple
