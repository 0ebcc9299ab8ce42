#include "tests/iwarp/octets.hpp"

#include <algorithm>

namespace dapple::test::iwarp {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";

Octets control_bytes(bool is_tagged, bool last, uint8_t opcode) {
    return {static_cast<uint8_t>((is_tagged ? 0x80 : 0) | (last ? 0x40 : 0) | 1),
            static_cast<uint8_t>(0x40 | opcode)};
}

Octets mpa_frame(std::string_view key, uint8_t flags, uint8_t revision, const Octets& data) {
    return ascii(key) + Octets{flags, revision} + big_endian(data.size(), 2) + data;
}

}  // namespace

Octets Octets::slice(size_t offset, size_t length) const {
    CHECK_AT_MOST(size(), offset + length);
    return copy_of(data() + offset, data() + offset + length);
}

uint64_t Octets::number(size_t offset, size_t width) const {
    uint64_t value = 0;
    for (const uint8_t octet : slice(offset, width)) value = value << 8 | octet;
    return value;
}

Octets operator+(Octets left, const Octets& right) {
    const size_t size = left.size();
    left.resize(size + right.size());
    std::copy(right.begin(), right.end(), left.data() + size);
    return left;
}

void print(Text& out, const Octets& octets) {
    constexpr size_t most_shown = 96;
    for (size_t i = 0; i < std::min(octets.size(), most_shown); ++i) {
        out.value += {hex_digits[octets[i] >> 4], hex_digits[octets[i] & 0xf]};
    }
    out.value += text(" (", octets.size(), " bytes)");
}

Octets hex(std::string_view digits) {
    Octets octets;
    bool high = true;
    for (const char digit : digits) {
        if (digit == ' ') continue;
        if (high) octets.push_back(0);
        octets.back() |= hex_digits.find(digit) << (high ? 4 : 0);
        high = !high;
    }
    return octets;
}

Octets ascii(std::string_view text) { return copy_of(text.data(), text.data() + text.size()); }

Octets big_endian(uint64_t value, size_t width) {
    Octets octets(width);
    for (size_t i = width; i-- > 0; value >>= 8) octets[i] = static_cast<uint8_t>(value);
    return octets;
}

Octets copy_of(const void* start, const void* end) {
    return Octets(static_cast<const uint8_t*>(start), static_cast<const uint8_t*>(end));
}

uint32_t crc32c(const Octets& octets) {
    uint32_t remainder = UINT32_MAX;
    for (const uint8_t octet : octets) {
        remainder ^= octet;
        for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0x82f63b78;
    }
    return ~remainder;
}

Octets tagged(uint8_t opcode, uint32_t stag, uint64_t offset, const Octets& payload, bool last) {
    return control_bytes(true, last, opcode) + big_endian(stag, 4) + big_endian(offset, 8) +
           payload;
}

Octets untagged(uint8_t opcode, uint32_t queue, uint32_t msn, const Octets& payload,
                uint32_t offset, bool last, uint32_t invalidate) {
    return control_bytes(false, last, opcode) + big_endian(invalidate, 4) + big_endian(queue, 4) +
           big_endian(msn, 4) + big_endian(offset, 4) + payload;
}

Octets read_request(uint32_t msn, uint32_t size, uint32_t source_stag, uint64_t source_offset,
                    uint32_t sink_stag, uint64_t sink_offset) {
    return untagged(op::read_request, 1, msn,
                    big_endian(sink_stag, 4) + big_endian(sink_offset, 8) + big_endian(size, 4) +
                        big_endian(source_stag, 4) + big_endian(source_offset, 8));
}

Octets fetch_add(uint32_t msn, uint32_t identifier, uint32_t stag, uint64_t offset, uint64_t addend,
                 uint64_t mask) {
    return untagged(op::atomic_request, 1, msn,
                    big_endian(0, 4) + big_endian(identifier, 4) + big_endian(stag, 4) +
                        big_endian(offset, 8) + big_endian(addend, 8) + big_endian(mask, 8) +
                        big_endian(0, 8) + big_endian(UINT64_MAX, 8));
}

Octets terminate(uint16_t code) {
    return untagged(op::terminate, 2, 1, big_endian(code, 2) + big_endian(0, 2));
}

Octets fpdu(const Octets& segment, bool crc) {
    Octets frame = big_endian(segment.size(), 2) + segment;
    while (frame.size() % 4 != 0) frame.push_back(0);
    uint32_t sum = crc ? crc32c(frame) : 0;
    for (int i = 0; i < 4; ++i, sum >>= 8) frame.push_back(static_cast<uint8_t>(sum));
    return frame;
}

Octets mpa_request(uint8_t flags, uint8_t revision, const Octets& private_data) {
    return mpa_frame("MPA ID Req Frame", flags, revision, private_data);
}

Octets mpa_reply(uint8_t flags, uint8_t revision, const Octets& private_data) {
    return mpa_frame("MPA ID Rep Frame", flags, revision, private_data);
}

}  // namespace dapple::test::iwarp
