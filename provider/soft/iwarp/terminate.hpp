// The Terminate message (RFC 5040 section 4.8), and the mapping between its codes and Fault.
#pragma once

#include "provider/soft/iwarp/wire.hpp"

namespace dapple::soft::iwarp {

// The error that a Terminate reports: four bits of layer, four of error type, eight of error code.
// As in the RFCs, a source is the buffer that a Read or an atomic names, and a sink is the buffer
// that a Write or a read response fills.
enum class Cause : uint16_t {
    // RDMAP
    local_catastrophe = 0x0000,
    source_stag_invalid = 0x0100,
    source_out_of_bounds = 0x0101,
    access_rights = 0x0102,
    source_not_associated = 0x0103,
    source_offset_wraps = 0x0104,
    invalidation_forbidden = 0x0109,
    bad_rdmap_version = 0x0205,
    unexpected_opcode = 0x0206,
    stream_catastrophe = 0x0207,
    invalidation_failed = 0x0209,
    unspecified = 0x02ff,
    // DDP (RFC 5041 section 7.2)
    placement_catastrophe = 0x1000,
    sink_stag_invalid = 0x1100,
    sink_out_of_bounds = 0x1101,
    sink_not_associated = 0x1102,
    sink_offset_wraps = 0x1103,
    bad_tagged_version = 0x1104,
    bad_queue = 0x1201,
    no_buffer = 0x1202,
    bad_msn = 0x1203,
    bad_message_offset = 0x1204,
    message_too_long = 0x1205,
    bad_untagged_version = 0x1206,
    // MPA (RFC 5044 section 8, RFC 6581 section 8)
    bad_crc = 0x2002,
    insufficient_ird = 0x2006,
    no_matching_rtr = 0x2007,
};

const char* describe(Cause cause) noexcept;

Cause cause_of(Fault fault, FrameType type) noexcept;
Fault fault_of(Cause cause) noexcept;

inline constexpr uint32_t terminate_control_size = 4;
inline constexpr uint32_t longest_echo = untagged_header_size + read_request_size;
inline constexpr uint32_t longest_terminate =
    fpdu_size(Op::terminate, terminate_control_size + longest_echo);

// Writes a Terminate FPDU at `out`, and returns its end.
// `echo` is empty, or the offending FPDU from its length field to the end of its DDP header or, for
// a Read Request, of its RDMAP header.
std::byte* put_terminate(std::byte* out, Cause cause, Bytes echo, bool crc) noexcept;

}  // namespace dapple::soft::iwarp
