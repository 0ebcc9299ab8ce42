#include "provider/soft/udp/packet.hpp"

#include <string_view>

#include "provider/core/sys/wire_fields.hpp"

namespace dapple::soft::udp {
namespace {

constexpr uint16_t magic = 0x4455;  // "DU"
constexpr size_t datagram_header = 20;
constexpr uint8_t mapping_kind = 3;

// Writes the four bytes that begin every packet and port mapping.
FieldWriter& put_preamble(FieldWriter& out, uint8_t kind) noexcept {
    return out.put(magic).put(version).put(kind);
}

// Returns the kind, or zero if the magic number or version is wrong.
uint8_t get_preamble(FieldReader& in) noexcept {
    return in.get<uint16_t>() == magic && in.get<uint8_t>() == version ? in.get<uint8_t>() : 0;
}

}  // namespace

Bytes Packet::encode(Header& buffer) const noexcept {
    FieldWriter out(buffer);
    put_preamble(out, static_cast<uint8_t>(kind)).put(to);
    if (kind == Kind::datagram) return out.put(mailbox.number).put(mailbox.key).written();
    return out.put(from).put(uint64_t{qualifier}).written();
}

std::optional<Packet> Packet::decode(Bytes bytes) noexcept {
    if (bytes.size() < datagram_header) return std::nullopt;
    FieldReader in(bytes);
    Packet packet{static_cast<Kind>(get_preamble(in))};
    packet.to = in.get<Incarnation>();
    if (packet.kind == Kind::datagram) {
        packet.mailbox = {in.get<uint32_t>(), in.get<uint32_t>()};
    } else if (packet.kind == Kind::message && bytes.size() >= longest_header) {
        packet.from = in.get<Incarnation>();
        packet.qualifier = in.get<uint64_t>();
    } else {
        return std::nullopt;
    }
    packet.payload = in.rest();
    if (packet.payload.size() > mtu) return std::nullopt;
    return packet;
}

Bytes lookup_request() noexcept {
    // The non-text bytes keep this from matching a consumer's private data by chance.
    static constexpr std::string_view text =
        "\x89"
        "Dapple UD lookup\r\n\x1a\xd5\x3c\xe7\x92";
    return std::as_bytes(std::span(text));
}

Bytes PortMapping::encode(Buffer& buffer) const noexcept {
    FieldWriter out(buffer);
    put_preamble(out, mapping_kind).put(incarnation).put(uint64_t{qualifier}).put(port);
    return out.put(static_cast<uint8_t>(on_loopback)).written();
}

std::optional<PortMapping> PortMapping::decode(Bytes bytes) noexcept {
    FieldReader in(bytes);
    if (bytes.size() != Buffer().size() || get_preamble(in) != mapping_kind) return std::nullopt;
    return PortMapping{in.get<Incarnation>(), in.get<uint64_t>(), in.get<uint16_t>(),
                       in.get<uint8_t>() != 0};
}

}  // namespace dapple::soft::udp
