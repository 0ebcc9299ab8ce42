// iWARP frames built straight from the RFCs' figures, sharing no code with the product.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/check.hpp"

namespace dapple::test::iwarp {

struct Octets : std::vector<uint8_t> {
    using vector::vector;

    std::span<const std::byte> bytes() const { return std::as_bytes(std::span(*this)); }
    Octets slice(size_t offset, size_t length) const;
    // A big-endian field.
    uint64_t number(size_t offset, size_t width) const;
};

Octets operator+(Octets left, const Octets& right);
void print(Text& out, const Octets& octets);

Octets hex(std::string_view digits);  // spaces are ignored
Octets ascii(std::string_view text);
Octets big_endian(uint64_t value, size_t width);
Octets copy_of(const void* start, const void* end);

uint32_t crc32c(const Octets& octets);

// RDMAP opcodes.
namespace op {
constexpr uint8_t write = 0, read_request = 1, read_response = 2, send = 3, send_invalidate = 4,
                  send_solicited = 5, send_solicited_invalidate = 6, terminate = 7, immediate = 8,
                  immediate_solicited = 9, atomic_request = 10, atomic_response = 11;
}

// DDP segments.
Octets tagged(uint8_t opcode, uint32_t stag, uint64_t offset, const Octets& payload = {},
              bool last = true);
Octets untagged(uint8_t opcode, uint32_t queue, uint32_t msn, const Octets& payload = {},
                uint32_t offset = 0, bool last = true, uint32_t invalidate = 0);
Octets read_request(uint32_t msn, uint32_t size, uint32_t source_stag, uint64_t source_offset,
                    uint32_t sink_stag = 0x5151, uint64_t sink_offset = 0x7000);
Octets fetch_add(uint32_t msn, uint32_t identifier, uint32_t stag, uint64_t offset, uint64_t addend,
                 uint64_t mask = 0);
Octets terminate(uint16_t code);

// A segment with its length, padding and CRC.
Octets fpdu(const Octets& segment, bool crc = true);

// MPA frames. Enhanced ones have their two words at the start of `private_data`.
Octets mpa_request(uint8_t flags, uint8_t revision, const Octets& private_data = {});
Octets mpa_reply(uint8_t flags, uint8_t revision, const Octets& private_data = {});

}  // namespace dapple::test::iwarp
