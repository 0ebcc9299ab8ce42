// What uDAPL 2.1.10 puts on the wire beyond plain rdma_cm.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "provider/core/sys/address.hpp"
#include "provider/core/sys/basics.hpp"

namespace dapple::verbs::wire {

inline constexpr uint8_t retry_count = 7;
inline constexpr uint8_t rnr_retry_count = 7;  // for ever: a Send waits for a late receive

// In front of a consumer's reject data: the DAT version, then the provider's.
inline constexpr std::array reject_header = {std::byte{2}, std::byte{0}, std::byte{2},
                                             std::byte{0}};

// Room for private data. InfiniBand's is what rdma_cm leaves of the REQ, REP and REJ messages.
// iWARP's keeps MPA's 4 bytes of read depths within the 8-bit lengths that Linux uses.
struct Room {
    uint32_t connect;
    uint32_t accept;
    uint32_t reject;
};
inline constexpr Room infiniband_room{.connect = 56, .accept = 196, .reject = 148};
inline constexpr Room iwarp_room{.connect = 248, .accept = 248, .reject = 248};

constexpr uint16_t port_of(DAT_CONN_QUAL qualifier) {
    return qualifier <= UINT16_MAX ? static_cast<uint16_t>(qualifier) : folded_port(qualifier);
}

// The consumer's data in a rejection, or nothing if no consumer made it.
inline std::optional<Bytes> consumer_reject_data(int status, Bytes data, bool iwarp) noexcept {
    constexpr int consumer_defined = 28;  // the reason in InfiniBand's REJ
    constexpr size_t header = reject_header.size();
    if (iwarp) {
        // siw leaves the read depths of MPA revision 2 (RFC 6581) in front of a rejection's data.
        constexpr size_t read_depths = 4;
        for (const size_t at : {size_t{0}, read_depths}) {
            if (data.size() >= at + header &&
                std::ranges::equal(data.subspan(at, header), reject_header)) {
                return data.subspan(at + header);
            }
        }
        return std::nullopt;
    }
    // A refusal without data has the same reason, and arrives padded with zeros.
    if (status != consumer_defined || data.size() < header || data[0] == std::byte{0}) {
        return std::nullopt;
    }
    return data.subspan(header);
}

}  // namespace dapple::verbs::wire
