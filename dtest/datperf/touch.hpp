// The buffers of a run in which the sender writes every byte and the receiver reads it.
#pragma once

#include <algorithm>
#include <cstring>

#include "dtest/common/pattern.hpp"
#include "dtest/datperf/session.hpp"

namespace dapple::tools::perf {

// Each message in flight needs a buffer of its own on both sides. The window shrinks as messages
// grow, so that the buffers stay in the cache for as long as they can.
class TouchedBuffers {
public:
    TouchedBuffers(std::uint64_t size, std::uint64_t largest_window)
        : stride_((size + cache_line - 1) / cache_line * cache_line),
          window_(std::min(largest_window, std::max<std::uint64_t>(bytes_in_flight / stride_, 2))) {
    }

    std::uint64_t window() const { return window_; }
    std::uint64_t total_size() const { return destinations() * stride_; }

    // The offsets of a stream's buffers. Messages are numbered from 1.
    std::uint64_t source(std::uint64_t message) const { return (message - 1) % window_ * stride_; }
    std::uint64_t destination(std::uint64_t message) const {
        return (message - 1) % destinations() * stride_;
    }

private:
    static constexpr std::uint64_t cache_line = 64;
    static constexpr std::uint64_t bytes_in_flight = 256 << 10;

    std::uint64_t destinations() const { return Session::windows_ahead * window_; }

    std::uint64_t stride_;
    std::uint64_t window_;
};

// The period is a prime, so that a buffer's next message differs from its last.
inline std::byte fill_of(std::uint64_t message) {
    return static_cast<std::byte>(message % 251 + 1);
}

inline void write_every_byte(std::span<std::byte> bytes, std::uint64_t message) {
    std::memset(bytes.data(), std::to_integer<int>(fill_of(message)), bytes.size());
}

// Fails if a byte is wrong. The comparison with itself lets memcmp read at the cache's full speed.
inline void read_every_byte(const char* what, std::span<const std::byte> bytes,
                            std::uint64_t message) {
    if (bytes.front() != fill_of(message) ||
        std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0) [[unlikely]] {
        check_filled(what, bytes, fill_of(message));
    }
}

}  // namespace dapple::tools::perf
