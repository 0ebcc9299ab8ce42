#include "provider/soft/iwarp/terminate.hpp"

namespace dapple::soft::iwarp {
namespace {

// Header control bits.
constexpr uint16_t has_segment_length = 0x8000;
constexpr uint16_t has_ddp_header = 0x4000;
constexpr uint16_t has_rdmap_header = 0x2000;

}  // namespace

const char* describe(Cause cause) noexcept {
    switch (cause) {
        case Cause::local_catastrophe:
        case Cause::placement_catastrophe: return "local failure";
        case Cause::source_stag_invalid:
        case Cause::sink_stag_invalid: return "invalid STag";
        case Cause::source_out_of_bounds:
        case Cause::sink_out_of_bounds: return "out of bounds";
        case Cause::access_rights: return "no access right";
        case Cause::source_not_associated:
        case Cause::sink_not_associated: return "STag of another connection";
        case Cause::source_offset_wraps:
        case Cause::sink_offset_wraps: return "tagged offset wraps";
        case Cause::invalidation_forbidden:
        case Cause::invalidation_failed: return "STag cannot be invalidated";
        case Cause::bad_rdmap_version: return "wrong RDMAP version";
        case Cause::unexpected_opcode: return "unexpected opcode";
        case Cause::stream_catastrophe: return "operation cannot be carried out";
        case Cause::unspecified: return "malformed message";
        case Cause::bad_tagged_version:
        case Cause::bad_untagged_version: return "wrong DDP version";
        case Cause::bad_queue: return "wrong queue number";
        case Cause::no_buffer: return "no buffer available";
        case Cause::bad_msn: return "wrong message sequence number";
        case Cause::bad_message_offset: return "wrong message offset";
        case Cause::message_too_long: return "message too long";
        case Cause::bad_crc: return "bad CRC";
        case Cause::insufficient_ird: return "too many reads asked for";
        case Cause::no_matching_rtr: return "no ready-to-receive message in common";
    }
    return "unknown error";
}

// DDP checks the buffers that it places into; RDMAP checks those of reads and atomics.
Cause cause_of(Fault fault, FrameType type) noexcept {
    const bool sink = type == FrameType::write || type == FrameType::read_response;
    switch (fault) {
        case Fault::invalid_key:
            return sink ? Cause::sink_stag_invalid : Cause::source_stag_invalid;
        case Fault::wrong_zone:
            return sink ? Cause::sink_not_associated : Cause::source_not_associated;
        case Fault::out_of_bounds:
            return sink ? Cause::sink_out_of_bounds : Cause::source_out_of_bounds;
        case Fault::bad_memory:
        case Fault::no_privilege: return Cause::access_rights;
        case Fault::misaligned: return Cause::stream_catastrophe;
        case Fault::cannot_invalidate: return Cause::invalidation_forbidden;
        case Fault::message_too_long: return Cause::message_too_long;
        case Fault::no_receive:
        case Fault::too_many_reads: return Cause::no_buffer;
        case Fault::bad_receive: return Cause::placement_catastrophe;
        case Fault::protocol: return Cause::unspecified;
        case Fault::none:
        case Fault::local: break;
    }
    return Cause::local_catastrophe;
}

Fault fault_of(Cause cause) noexcept {
    switch (cause) {
        case Cause::local_catastrophe: return Fault::local;
        case Cause::source_stag_invalid:
        case Cause::sink_stag_invalid: return Fault::invalid_key;
        case Cause::source_out_of_bounds:
        case Cause::source_offset_wraps:
        case Cause::sink_out_of_bounds:
        case Cause::sink_offset_wraps: return Fault::out_of_bounds;
        case Cause::access_rights: return Fault::no_privilege;
        case Cause::source_not_associated:
        case Cause::sink_not_associated: return Fault::wrong_zone;
        case Cause::invalidation_forbidden:
        case Cause::invalidation_failed: return Fault::cannot_invalidate;
        case Cause::stream_catastrophe: return Fault::misaligned;
        case Cause::placement_catastrophe: return Fault::bad_receive;
        case Cause::no_buffer: return Fault::no_receive;
        case Cause::message_too_long: return Fault::message_too_long;
        default: return Fault::protocol;
    }
}

std::byte* put_terminate(std::byte* out, Cause cause, Bytes echo, bool crc) noexcept {
    uint16_t contents = echo.empty() ? 0 : has_segment_length | has_ddp_header;
    if (echo.size() > untagged_header_size) contents |= has_rdmap_header;
    const auto payload = static_cast<uint32_t>(terminate_control_size + echo.size());
    FieldWriter fields(put_header(out, {.op = Op::terminate, .payload = payload, .msn = 1}));
    fields.put<uint16_t>(static_cast<uint16_t>(cause)).put<uint16_t>(contents).put(echo);
    return seal(out, fields.end(), crc);
}

}  // namespace dapple::soft::iwarp
