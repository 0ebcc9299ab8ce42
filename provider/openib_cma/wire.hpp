// What uDAPL 2.1.10 puts on the wire beyond plain rdma_cm.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "provider/core/sys/address.hpp"
#include "provider/core/sys/basics.hpp"
#include "provider/verbs/device.hpp"

namespace dapple::verbs::cma::wire {

inline constexpr uint8_t retry_count = 7;
// A count of 7 means no limit, so a Send waits for a late receive.
inline constexpr uint8_t rnr_retry_count = 7;

// These bytes precede a consumer's reject data: the DAT version, and then the provider's.
inline constexpr std::array reject_header = {std::byte{2}, std::byte{0}, std::byte{2},
                                             std::byte{0}};

// InfiniBand's limits are what rdma_cm leaves free in the REQ, REP and REJ messages. iWARP's leave
// room for MPA's 4 bytes of read depths within the 8-bit lengths that Linux uses.
inline constexpr PrivateDataLimits infiniband_limits{
    .connect = 56, .accept = 196, .reject = 148 - reject_header.size()};
inline constexpr PrivateDataLimits iwarp_limits{
    .connect = 248, .accept = 248, .reject = 248 - reject_header.size()};

constexpr uint16_t port_of(DAT_CONN_QUAL qualifier) {
    return qualifier <= UINT16_MAX ? static_cast<uint16_t>(qualifier) : folded_port(qualifier);
}

// Returns the consumer's data in a rejection, or nothing if the rejection was not a consumer's.
inline std::optional<Bytes> consumer_reject_data(int status, Bytes data, bool iwarp) noexcept {
    // This is the reason code of a consumer's rejection in InfiniBand's REJ message.
    constexpr int consumer_defined = 28;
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
    // A rejection by the peer's library has the same reason code, but its data is all zeros.
    if (status != consumer_defined || data.size() < header || data[0] == std::byte{0}) {
        return std::nullopt;
    }
    return data.subspan(header);
}

}  // namespace dapple::verbs::cma::wire
