// The wire formats of UD over UDP. docs/extensions.md has the layouts.
#pragma once

#include <optional>

#include "provider/core/spi/datagram.hpp"

namespace dapple::soft::udp {

inline constexpr uint8_t version = 1;
inline constexpr uint32_t mtu = 4096;

// A random number for each opening of an IA, told only to its peers. A packet with a different one
// was meant for an earlier holder of the port, or does not come from a peer.
using Incarnation = uint64_t;

struct Packet {
    enum class Kind : uint8_t { datagram = 1, message };

    static constexpr size_t longest_header = 28;
    using Header = std::array<std::byte, longest_header>;

    Kind kind;
    Incarnation to = 0;
    Mailbox mailbox{};            // of a datagram
    Incarnation from = 0;         // of a message
    DAT_CONN_QUAL qualifier = 0;  // of a message
    Bytes payload{};

    // Encodes the header, without the payload.
    Bytes encode(Header& buffer) const noexcept;
    static std::optional<Packet> decode(Bytes bytes) noexcept;
};

// A listener has no UDP port of its own. To learn its IA's port, a peer sends a connection request
// with lookup_request() as private data, and the listener rejects that with a PortMapping.
Bytes lookup_request() noexcept;

struct PortMapping {
    using Buffer = std::array<std::byte, 23>;

    Incarnation incarnation = 0;
    // The listener's own, which may differ from the one dialled if both fold to one port.
    DAT_CONN_QUAL qualifier = 0;
    uint16_t port = 0;
    // The port is open at 127.0.0.1, whichever of the host's addresses was dialled.
    bool on_loopback = false;

    Bytes encode(Buffer& buffer) const noexcept;
    static std::optional<PortMapping> decode(Bytes bytes) noexcept;
};

}  // namespace dapple::soft::udp
