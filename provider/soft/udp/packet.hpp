// What goes on the wire for datagrams. docs/extensions.md has the layouts.
#pragma once

#include <optional>

#include "provider/core/spi/datagram.hpp"

namespace dapple::soft::udp {

inline constexpr uint8_t version = 1;
inline constexpr uint32_t mtu = 4096;

// Random for each opening of an IA, and told only to its peers. A packet with another one is for
// an earlier holder of the port, or from a stranger.
using Incarnation = uint64_t;

struct Packet {
    enum class Kind : uint8_t { datagram = 1, message };

    static constexpr size_t longest_header = 28;
    using Header = std::array<std::byte, longest_header>;

    Kind kind;
    Incarnation to = 0;
    Mailbox mailbox{};            // of a datagram
    Incarnation from = 0;         // of a message
    DAT_CONN_QUAL qualifier = 0;  // likewise
    Bytes payload{};

    // All but the payload.
    Bytes encode(Header& buffer) const noexcept;
    static std::optional<Packet> decode(Bytes bytes) noexcept;
};

// A listener has no UDP port of its own. It is asked for its IA's, by a connection request with
// lookup_request() as private data, and rejects that with a Listing.
Bytes lookup_request() noexcept;

struct Listing {
    using Buffer = std::array<std::byte, 23>;

    Incarnation incarnation = 0;
    DAT_CONN_QUAL qualifier = 0;  // the listener's, which may be another that folds to its port
    uint16_t port = 0;
    bool on_loopback = false;  // whichever of the host's addresses was dialled

    Bytes encode(Buffer& buffer) const noexcept;
    static std::optional<Listing> decode(Bytes bytes) noexcept;
};

}  // namespace dapple::soft::udp
