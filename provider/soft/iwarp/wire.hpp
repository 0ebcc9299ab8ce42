// The layout of an FPDU: MPA framing (RFC 5044) around DDP (RFC 5041) and RDMAP (RFC 5040, 7306),
// and the control writes that two Dapple ends add. dapple-iwarp(7) describes it all.
#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "provider/core/sys/wire_fields.hpp"
#include "provider/soft/link.hpp"

namespace dapple::soft::iwarp {

enum class Op : uint8_t {
    write = 0,
    read_request = 1,
    read_response = 2,
    send = 3,
    send_invalidate = 4,
    send_solicited = 5,
    send_solicited_invalidate = 6,
    terminate = 7,
    immediate = 8,
    immediate_solicited = 9,
    atomic_request = 10,
    atomic_response = 11,
};

// Each untagged queue numbers its messages from 1.
enum class Queue : uint8_t { send, request, terminate, atomic_response };
inline constexpr size_t queue_count = 4;

constexpr bool is_tagged(Op op) { return op == Op::write || op == Op::read_response; }

constexpr Queue queue_of(Op op) {
    switch (op) {
        case Op::read_request:
        case Op::atomic_request: return Queue::request;
        case Op::terminate: return Queue::terminate;
        case Op::atomic_response: return Queue::atomic_response;
        default: return Queue::send;
    }
}

// The two control bytes.
inline constexpr uint8_t ddp_tagged = 0x80;
inline constexpr uint8_t ddp_last = 0x40;
inline constexpr uint8_t ddp_version_mask = 0x03;
inline constexpr uint8_t ddp_version = 0x01;
inline constexpr uint8_t rdmap_version_mask = 0xc0;
inline constexpr uint8_t rdmap_version = 0x40;
inline constexpr uint8_t rdmap_op_mask = 0x0f;

// Header sizes include MPA's length field, so both are multiples of four.
inline constexpr uint32_t length_field_size = 2;
inline constexpr uint32_t tagged_header_size = 16;
inline constexpr uint32_t untagged_header_size = 20;
inline constexpr uint32_t crc_size = 4;
inline constexpr uint32_t longest_trailer = 3 + crc_size;
inline constexpr uint32_t longest_fpdu = length_field_size + UINT16_MAX + longest_trailer;

constexpr uint32_t header_size(Op op) {
    return is_tagged(op) ? tagged_header_size : untagged_header_size;
}
constexpr uint32_t padding(uint32_t payload) { return -payload % 4; }
constexpr uint32_t trailer_size(uint32_t payload) { return padding(payload) + crc_size; }
constexpr uint32_t fpdu_size(Op op, uint32_t payload) {
    return header_size(op) + payload + trailer_size(payload);
}

// Payloads that RDMAP defines.
inline constexpr uint32_t read_request_size = 28;
inline constexpr uint32_t immediate_size = 8;
inline constexpr uint32_t atomic_request_size = 52;
inline constexpr uint32_t atomic_response_size = 12;
inline constexpr uint32_t atomic_code_mask = 0xf;
inline constexpr uint32_t atomic_fetch_add = 0;
inline constexpr uint32_t atomic_compare_swap = 2;

// A control write is an RDMA Write to STag 0, which is never a key. Its tagged offset is
// control_write_mark, then 16 bits of ControlWrite, then 16 bits that in a hello hold the sender's
// version.
enum class ControlWrite : uint16_t { hello = 1, ack = 2, status = 3, nudge_address = 4 };
inline constexpr uint32_t control_write_mark = 0xffff'ffff;
inline constexpr uint16_t control_write_version = 2;
// Only a peer of at least this version is sent a nudge_address.
inline constexpr uint16_t first_version_with_nudges = 2;
inline constexpr uint32_t ack_size = 8;
inline constexpr uint32_t status_size = 16;
inline constexpr uint32_t status_closing = 0x1;
inline constexpr uint32_t status_drained = 0x2;
inline constexpr uint32_t status_streaming = 0x4;
inline constexpr uint32_t status_polling = 0x8;
inline constexpr uint32_t nudge_address_size = 12;

// On the wire, a connection's counts start at zero.
constexpr Ack to_wire(Ack ack) { return {ack.executed - first_count, ack.credits - first_count}; }
constexpr Ack from_wire(Ack ack) { return {ack.executed + first_count, ack.credits + first_count}; }

// CRC32c of an FPDU so far.
class Crc {
public:
    void add(const void* data, size_t size) noexcept;
    // The field as it lies on the wire: least significant byte first, as in iSCSI.
    uint32_t field() const noexcept { return htole32(~state_); }

private:
    uint32_t state_ = UINT32_MAX;
};

// One DDP segment's header.
struct Header {
    Op op;
    bool last = true;
    uint32_t payload = 0;
    uint32_t stag = 0;    // tagged: of the buffer; untagged: to invalidate
    uint64_t offset = 0;  // tagged: in the buffer; untagged: in the message
    uint32_t msn = 0;     // untagged
};

Op send_op(const Frame& send) noexcept;

// Each writes at `out` and returns the end of what it wrote.
std::byte* put_header(std::byte* out, const Header& header) noexcept;
// `sum` covers the header and payload, or is null on a connection without CRCs.
std::byte* put_trailer(std::byte* out, uint32_t payload, Crc* sum) noexcept;
// Finishes an FPDU whose header and payload lie from `start` to `end`.
std::byte* seal(std::byte* start, std::byte* end, bool crc) noexcept;

// These write whole FPDUs. A Read asks for its response at offset 0 of STag `msn`; an atomic's
// identifier is `msn` too.
std::byte* put_empty_write(std::byte* out, bool crc) noexcept;
std::byte* put_read_request(std::byte* out, const Frame& read, uint32_t msn, bool crc) noexcept;
std::byte* put_immediate(std::byte* out, const Frame& frame, uint32_t msn, bool crc) noexcept;
std::byte* put_atomic_request(std::byte* out, const Frame& atomic, uint32_t msn, bool crc) noexcept;
std::byte* put_atomic_response(std::byte* out, const Frame& response, uint32_t msn,
                               bool crc) noexcept;
std::byte* put_hello(std::byte* out, bool crc) noexcept;
std::byte* put_nudge_address(std::byte* out, NudgeAddress address, bool crc) noexcept;
std::byte* put_ack(std::byte* out, Ack ack, bool crc) noexcept;
std::byte* put_status(std::byte* out, Ack ack, ControlState control, bool crc) noexcept;

inline constexpr uint32_t longest_fixed_fpdu = fpdu_size(Op::atomic_request, atomic_request_size);

}  // namespace dapple::soft::iwarp
