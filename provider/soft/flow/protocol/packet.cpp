#include "provider/soft/flow/protocol/packet.hpp"

#include <isa-l/crc.h>

#include "provider/core/sys/wire_fields.hpp"

namespace dapple::soft::flow {
namespace {

constexpr uint8_t flag_has_ack = 0x1;
constexpr uint8_t flag_wants_prompt_ack = 0x2;

constexpr size_t ack_fixed_size = 20;
constexpr size_t ack_range_size = 12;

// No connection lives to count this far, and sums of such values cannot overflow.
constexpr uint64_t largest_count = uint64_t{1} << 62;

uint32_t crc_of(Bytes packet) noexcept {
    const Bytes covered = packet.subspan(checksum_size);
    auto* const start = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(covered.data()));
    return ~crc32_iscsi(start, static_cast<int>(covered.size()), UINT32_MAX);
}

}  // namespace

void seal(std::span<std::byte> packet, Checksum checksum) noexcept {
    FieldWriter(packet).put<uint32_t>(checksum == Checksum::none ? 0 : crc_of(packet));
}

bool is_intact(Bytes packet, Checksum checksum) noexcept {
    return checksum == Checksum::none || (packet.size() >= checksum_size &&
                                          FieldReader(packet).get<uint32_t>() == crc_of(packet));
}

std::byte* Header::put(std::byte* packet, const Acknowledgement* ack) const noexcept {
    FieldWriter fields(packet + checksum_size);
    fields.put(static_cast<uint8_t>(kind)).put(subflow);
    fields.put<uint8_t>((ack != nullptr ? flag_has_ack : 0) |
                        (wants_prompt_ack ? flag_wants_prompt_ack : 0));
    fields.put<uint8_t>(ack != nullptr ? ack->numbers.ranges().size() : 0);
    fields.put(static_cast<uint64_t>(to)).put(number).put(offset);
    if (ack == nullptr) return fields.end();

    fields.put(ack->received).put(ack->room).put(ack->marks).put(ack->delay_us);
    for (const Range& range : ack->numbers.ranges()) {
        fields.put(range.end).put<uint32_t>(std::min<uint64_t>(range.size(), UINT32_MAX));
    }
    return fields.end();
}

std::optional<Packet> Packet::parse(Bytes bytes) noexcept {
    if (bytes.size() < size || bytes.size() > largest_packet_size) return std::nullopt;
    FieldReader fields(bytes.subspan(checksum_size));
    Packet packet;
    packet.kind = Kind{fields.get<uint8_t>()};
    packet.subflow = fields.get<uint8_t>();
    const auto flags = fields.get<uint8_t>();
    const auto ranges = fields.get<uint8_t>();
    packet.to = ConnectionId{fields.get<uint64_t>()};
    packet.number = fields.get<uint64_t>();
    packet.offset = fields.get<uint64_t>();
    packet.wants_prompt_ack = (flags & flag_wants_prompt_ack) != 0;

    const size_t ack_size =
        (flags & flag_has_ack) != 0 ? ack_fixed_size + ranges * ack_range_size : 0;
    if (packet.kind < Kind::data || packet.kind > Kind::reset ||
        ranges > Acknowledgement::max_ranges || ack_size > fields.rest().size() ||
        packet.number > largest_count || packet.offset > largest_count) {
        return std::nullopt;
    }
    packet.ack = fields.take(ack_size);
    packet.payload = fields.rest();
    return packet;
}

std::optional<Acknowledgement> Acknowledgement::parse(Bytes bytes) noexcept {
    FieldReader fields(bytes);
    std::optional<Acknowledgement> ack(std::in_place);
    ack->received = fields.get<uint64_t>();
    ack->room = fields.get<uint32_t>();
    ack->marks = fields.get<uint32_t>();
    ack->delay_us = fields.get<uint32_t>();
    while (!fields.rest().empty()) {
        const auto end = fields.get<uint64_t>();
        const auto count = fields.get<uint32_t>();
        if (count == 0 || count >= end || !ack->numbers.insert({end - count, end})) {
            return std::nullopt;
        }
    }
    return ack;
}

std::array<std::byte, Header::size> make_reset(const Header& stray, Checksum checksum) noexcept {
    std::array<std::byte, Header::size> packet{};
    Header{Header::Kind::reset, stray.subflow, other_end(stray.to)}.put(packet.data(), nullptr);
    seal(packet, checksum);
    return packet;
}

}  // namespace dapple::soft::flow
