// The reads and atomics that the peer has yet to answer, oldest first. The transmitter adds them,
// and the parser checks each response against the oldest.
#pragma once

#include <array>

#include "provider/soft/link.hpp"

namespace dapple::soft::iwarp {

struct OpenRequest {
    enum class Kind : uint8_t {
        read,
        atomic,
        // An empty Read that the link adds. Its response shows that a foreign peer has executed
        // the requests before it.
        probe,
    };

    Kind kind = Kind::read;
    uint32_t length = 0;
    uint32_t preceding = 0;  // the requests sent before it, counted as in Ack::executed
};

class OpenRequests {
public:
    uint32_t size() const noexcept { return next_msn_ - oldest_msn_; }
    bool empty() const noexcept { return size() == 0; }

    // Adds a request and returns its message sequence number. Needs size() < max_reads.
    uint32_t add(const OpenRequest& request) noexcept {
        ring_[next_msn_ % max_reads] = request;
        return next_msn_++;
    }

    const OpenRequest& oldest() const noexcept { return ring_[oldest_msn_ % max_reads]; }
    uint32_t oldest_msn() const noexcept { return oldest_msn_; }
    void remove_oldest() noexcept { ++oldest_msn_; }

private:
    static_assert((max_reads & (max_reads - 1)) == 0, "the ring must wrap with the numbers");

    std::array<OpenRequest, max_reads> ring_{};
    uint32_t oldest_msn_ = 1;
    uint32_t next_msn_ = 1;
};

}  // namespace dapple::soft::iwarp
