#include "provider/soft/flow/setup.hpp"

#include <bit>

#include "provider/core/sys/wire_fields.hpp"
#include "provider/soft/flow/udp_port.hpp"
#include "provider/soft/frame.hpp"

namespace dapple::soft::flow {
namespace {

constexpr uint32_t magic = 0x44464c57;  // "DFLW"
// A later version keeps these fields and adds its own after them, so any version is understood.
constexpr uint8_t version = 1;

constexpr size_t fixed_size = 40;
constexpr size_t offer_size = 34;
// A request is padded to pay for both of its answers.
constexpr size_t request_size = 2 * fixed_size + max_rails * offer_size + max_connection_data;

void put_offer(FieldWriter& fields, const SetupMessage::Offer& offer) noexcept {
    const PortAddress& port = offer.port;
    fields.put(static_cast<uint8_t>(port.kind)).put(offer.pairs_with).put(Bytes(port.host));
    fields.put(port.port).put(port.queue_pair).put(port.queue_key);
    fields.put(port.packet_size).put(port.buffer);
}

SetupMessage::Offer get_offer(FieldReader& fields) noexcept {
    SetupMessage::Offer offer{{PortAddress::Kind{fields.get<uint8_t>()}}, fields.get<uint8_t>()};
    PortAddress& port = offer.port;
    std::ranges::copy(fields.take(port.host.size()), port.host.begin());
    port.port = fields.get<uint16_t>();
    port.queue_pair = fields.get<uint32_t>();
    port.queue_key = fields.get<uint32_t>();
    port.packet_size = fields.get<uint16_t>();
    port.buffer = fields.get<uint32_t>();
    return offer;
}

int common_prefix_bits(const PortAddress& a, const PortAddress& b) noexcept {
    int bits = 0;
    for (size_t i = 0; i < a.host.size() && bits == static_cast<int>(8 * i); ++i) {
        bits += std::countl_zero(static_cast<uint8_t>(a.host[i] ^ b.host[i]));
    }
    return bits;
}

bool is_loopback(const PortAddress& port) noexcept {
    const std::optional<Address> address = udp_address_of(port);
    return address && address->is_loopback();
}

}  // namespace

std::vector<std::byte> SetupMessage::encode() const {
    std::vector<std::byte> bytes(kind == Kind::request ? request_size
                                                       : fixed_size + offers.size() * offer_size +
                                                             private_data.size());
    FieldWriter fields(bytes.data() + checksum_size);
    fields.put(magic).put(static_cast<uint64_t>(to)).put(version).put(static_cast<uint8_t>(kind));
    fields.put(type_of_service).put<uint8_t>(offers.size()).put<uint16_t>(private_data.size());
    fields.put(nudges.port).put(nudges.token).put(proof);
    for (const Offer& offer : offers) put_offer(fields, offer);
    fields.put(private_data);
    seal(bytes, Checksum::crc32c);
    return bytes;
}

std::optional<ConnectionId> SetupMessage::recipient_of(Bytes start) noexcept {
    if (start.size() < fixed_size) return std::nullopt;
    FieldReader fields(start.subspan(checksum_size));
    if (fields.get<uint32_t>() != magic) return std::nullopt;
    return ConnectionId{fields.get<uint64_t>()};
}

std::optional<SetupMessage> SetupMessage::parse(Bytes bytes) {
    const std::optional<ConnectionId> to = recipient_of(bytes);
    if (!to || !is_intact(bytes, Checksum::crc32c)) return std::nullopt;
    FieldReader fields(bytes.subspan(checksum_size + sizeof magic + sizeof *to + sizeof version));
    SetupMessage message{Kind{fields.get<uint8_t>()}, *to};
    message.type_of_service = fields.get<uint8_t>();
    const size_t offer_count = fields.get<uint8_t>();
    const size_t data_size = fields.get<uint16_t>();
    message.nudges = {fields.get<uint16_t>(), fields.get<uint64_t>()};
    message.proof = fields.get<uint64_t>();
    if (message.kind < Kind::request || message.kind > Kind::no_common_rail ||
        offer_count > max_rails || data_size > max_connection_data ||
        offer_count * offer_size + data_size > fields.rest().size() ||
        (message.kind == Kind::request && (bytes.size() < request_size || is_active_side(*to)))) {
        return std::nullopt;
    }
    while (message.offers.size() < offer_count) {
        message.offers.push_back(get_offer(fields));
        if (message.offers.back().port.packet_size < smallest_packet_size) return std::nullopt;
    }
    message.private_data = fields.take(data_size);
    return message;
}

ConnectionId new_active_id() { return ConnectionId{random_value<uint64_t>() << 1}; }

std::vector<Pairing> pair_ports(std::span<const PortAddress> own,
                                std::span<const PortAddress> peers, bool same_host) {
    std::vector<Pairing> candidates;
    for (size_t theirs = 0; theirs < peers.size(); ++theirs) {
        for (size_t ours = 0; ours < own.size(); ++ours) {
            const bool can_reach =
                same_host || !(is_loopback(own[ours]) || is_loopback(peers[theirs]));
            if (own[ours].kind == peers[theirs].kind && can_reach)
                candidates.push_back({ours, theirs});
        }
    }
    std::ranges::stable_sort(candidates, std::greater(), [&](const Pairing& pair) {
        return common_prefix_bits(own[pair.own], peers[pair.peers]);
    });
    std::vector<Pairing> pairs;
    for (const Pairing& candidate : candidates) {
        const bool is_taken = std::ranges::any_of(pairs, [&](const Pairing& pair) {
            return pair.own == candidate.own || pair.peers == candidate.peers;
        });
        if (!is_taken) pairs.push_back(candidate);
    }
    std::ranges::sort(pairs, {}, &Pairing::peers);
    return pairs;
}

}  // namespace dapple::soft::flow
