// Big-endian fields, one after another. The caller has checked that there is room.
#pragma once

#include <algorithm>
#include <concepts>

#include "provider/core/sys/basics.hpp"

namespace dapple {

class FieldWriter {
public:
    explicit FieldWriter(std::span<std::byte> buffer) noexcept : buffer_(buffer) {}

    template <std::unsigned_integral T>
    FieldWriter& put(T value) noexcept {
        for (size_t i = sizeof value; i-- != 0;)
            buffer_[size_++] = std::byte(value >> 8 * i & 0xff);
        return *this;
    }
    FieldWriter& put(Bytes bytes) noexcept {
        std::ranges::copy(bytes, buffer_.subspan(size_).begin());
        size_ += bytes.size();
        return *this;
    }
    Bytes written() const noexcept { return buffer_.first(size_); }

private:
    std::span<std::byte> buffer_;
    size_t size_ = 0;
};

class FieldReader {
public:
    explicit FieldReader(Bytes bytes) noexcept : rest_(bytes) {}

    template <std::unsigned_integral T>
    T get() noexcept {
        T value = 0;
        for (const std::byte byte : take(sizeof value)) {
            value = static_cast<T>(value << 8 | std::to_integer<T>(byte));
        }
        return value;
    }
    Bytes take(size_t size) noexcept {
        return std::exchange(rest_, rest_.subspan(size)).first(size);
    }
    Bytes rest() const noexcept { return rest_; }

private:
    Bytes rest_;
};

}  // namespace dapple
