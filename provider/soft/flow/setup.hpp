// The messages that set up a flow, and how two ends' rails are paired. dapple-flow(7) gives the
// format.
//
//     active                     passive
//     request (repeated)  --->
//                         <---   pending, while the consumer decides
//                         <---   accept, reject or one of the refusals
//     ready (repeated)    --->
//                         <---   confirm
//
// Only the active side repeats. The passive side answers each message with fewer bytes than it
// got, and sends no data until `ready` has shown that the active side is where it claims to be.
#pragma once

#include <vector>

#include "provider/soft/flow/port.hpp"
#include "provider/soft/progress/nudge.hpp"

namespace dapple::soft::flow {

struct SetupMessage {
    enum class Kind : uint8_t {
        request = 1,
        pending,
        accept,
        ready,
        confirm,
        reject,          // by the consumer
        refuse,          // by anything else; an active side that has given up sends it too
        no_common_rail,  // a refusal that a person must mend
    };

    struct Offer {
        PortAddress port;
        uint8_t pairs_with;  // in an accept, the position of an offer in the request
    };

    // Returns nothing for a message that is malformed. The result points into `bytes`.
    static std::optional<SetupMessage> parse(Bytes bytes);
    static std::optional<ConnectionId> recipient_of(Bytes start) noexcept;
    std::vector<std::byte> encode() const;

    Kind kind;
    ConnectionId to;
    uint64_t proof = 0;  // an accept's random number, which `ready` repeats
    uint8_t type_of_service = 0;
    NudgeAddress nudges{};
    std::vector<Offer> offers{};
    Bytes private_data{};
};

// The active side's ids are even, so that both ends of a connection can be in one IA.
ConnectionId new_active_id();
constexpr bool is_active_side(ConnectionId id) { return (static_cast<uint64_t>(id) & 1) == 0; }

struct Pairing {
    size_t own;
    size_t peers;
};

// Pairs ports of one kind one to one, those whose addresses share the longest prefix first. The
// result is in the order of `peers`.
std::vector<Pairing> pair_ports(std::span<const PortAddress> own,
                                std::span<const PortAddress> peers, bool same_host);

}  // namespace dapple::soft::flow
