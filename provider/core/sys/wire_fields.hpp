// Writes and reads consecutive big-endian fields. The caller has checked that there is room.
#pragma once

#include <endian.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>

#include "provider/core/sys/basics.hpp"

namespace dapple {

// Converts to or from big-endian.
template <std::unsigned_integral T>
T swap_for_wire(T value) noexcept {
    if constexpr (sizeof value == 2) return htobe16(value);
    if constexpr (sizeof value == 4) return htobe32(value);
    if constexpr (sizeof value == 8) return htobe64(value);
    return value;
}

class FieldWriter {
public:
    explicit FieldWriter(std::byte* start) noexcept : start_(start), next_(start) {}
    explicit FieldWriter(std::span<std::byte> buffer) noexcept : FieldWriter(buffer.data()) {}

    template <std::unsigned_integral T>
    FieldWriter& put(T value) noexcept {
        value = swap_for_wire(value);
        std::memcpy(std::exchange(next_, next_ + sizeof value), &value, sizeof value);
        return *this;
    }
    FieldWriter& put(Bytes bytes) noexcept {
        next_ = std::ranges::copy(bytes, next_).out;
        return *this;
    }
    Bytes written() const noexcept { return {start_, next_}; }
    std::byte* end() const noexcept { return next_; }

private:
    std::byte* start_;
    std::byte* next_;
};

class FieldReader {
public:
    explicit FieldReader(Bytes bytes) noexcept : rest_(bytes) {}

    template <std::unsigned_integral T>
    T get() noexcept {
        T value = 0;
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return swap_for_wire(value);
    }
    Bytes take(size_t size) noexcept {
        return std::exchange(rest_, rest_.subspan(size)).first(size);
    }
    Bytes rest() const noexcept { return rest_; }

private:
    Bytes rest_;
};

}  // namespace dapple
