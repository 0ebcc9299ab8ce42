#include "provider/soft/iwarp/wire.hpp"

#include <isa-l/crc.h>

namespace dapple::soft::iwarp {
namespace {

FieldWriter begin_untagged(std::byte* out, Op op, uint32_t payload, uint32_t msn) noexcept {
    return FieldWriter(put_header(out, {.op = op, .payload = payload, .msn = msn}));
}

FieldWriter begin_control_write(std::byte* out, ControlWrite kind, uint32_t payload,
                                uint16_t version = 0) noexcept {
    const uint64_t offset =
        uint64_t{control_write_mark} << 32 | static_cast<uint32_t>(kind) << 16 | version;
    return FieldWriter(put_header(out, {.op = Op::write, .payload = payload, .offset = offset}));
}

}  // namespace

void Crc::add(const void* data, size_t size) noexcept {
    if (size == 0) return;
    // ISA-L only reads the buffer.
    auto* const bytes = static_cast<unsigned char*>(const_cast<void*>(data));
    state_ = crc32_iscsi(bytes, static_cast<int>(size), state_);
}

Op send_op(const Frame& send) noexcept {
    if (send.solicited)
        return send.invalidates ? Op::send_solicited_invalidate : Op::send_solicited;
    return send.invalidates ? Op::send_invalidate : Op::send;
}

std::byte* put_header(std::byte* out, const Header& header) noexcept {
    const bool tagged = is_tagged(header.op);
    FieldWriter fields(out);
    fields
        .put<uint16_t>(
            static_cast<uint16_t>(header_size(header.op) - length_field_size + header.payload))
        .put<uint8_t>((tagged ? ddp_tagged : 0) | (header.last ? ddp_last : 0) | ddp_version)
        .put<uint8_t>(rdmap_version | static_cast<uint8_t>(header.op))
        .put<uint32_t>(header.stag);
    if (tagged) return fields.put<uint64_t>(header.offset).end();
    return fields.put<uint32_t>(static_cast<uint32_t>(queue_of(header.op)))
        .put<uint32_t>(header.msn)
        .put<uint32_t>(static_cast<uint32_t>(header.offset))
        .end();
}

std::byte* put_trailer(std::byte* out, uint32_t payload, Crc* sum) noexcept {
    const uint32_t pad = padding(payload);
    uint32_t field = 0;
    std::memcpy(out, &field, sizeof field);
    if (sum != nullptr) {
        sum->add(out, pad);
        field = sum->field();
    }
    std::memcpy(out + pad, &field, sizeof field);
    return out + pad + crc_size;
}

std::byte* seal(std::byte* start, std::byte* end, bool crc) noexcept {
    const auto size = static_cast<uint32_t>(end - start);
    Crc sum;
    if (crc) sum.add(start, size);
    return put_trailer(end, size, crc ? &sum : nullptr);
}

std::byte* put_empty_write(std::byte* out, bool crc) noexcept {
    return seal(out, put_header(out, {.op = Op::write, .stag = placeholder_key}), crc);
}

std::byte* put_read_request(std::byte* out, const Frame& read, uint32_t msn, bool crc) noexcept {
    FieldWriter fields = begin_untagged(out, Op::read_request, read_request_size, msn);
    fields.put<uint32_t>(msn)
        .put<uint64_t>(0)
        .put<uint32_t>(read.length)
        .put<uint32_t>(read.key)
        .put<uint64_t>(read.address);
    return seal(out, fields.end(), crc);
}

std::byte* put_immediate(std::byte* out, const Frame& frame, uint32_t msn, bool crc) noexcept {
    const Op op = frame.solicited ? Op::immediate_solicited : Op::immediate;
    FieldWriter fields = begin_untagged(out, op, immediate_size, msn);
    return seal(out, fields.put<uint32_t>(frame.immediate).put<uint32_t>(0).end(), crc);
}

std::byte* put_atomic_request(std::byte* out, const Frame& atomic, uint32_t msn,
                              bool crc) noexcept {
    const bool adds = atomic.type == FrameType::fetch_add;
    FieldWriter fields = begin_untagged(out, Op::atomic_request, atomic_request_size, msn);
    fields.put<uint32_t>(adds ? atomic_fetch_add : atomic_compare_swap).put<uint32_t>(msn);
    fields.put<uint32_t>(atomic.key).put<uint64_t>(atomic.address);
    // The fields are the data and mask to add or swap, then the data and mask to compare. An add's
    // mask marks where carries stop.
    if (adds) {
        fields.put<uint64_t>(atomic.operand)
            .put<uint64_t>(0)
            .put<uint64_t>(0)
            .put<uint64_t>(UINT64_MAX);
    } else {
        fields.put<uint64_t>(atomic.swap)
            .put<uint64_t>(UINT64_MAX)
            .put<uint64_t>(atomic.operand)
            .put<uint64_t>(UINT64_MAX);
    }
    return seal(out, fields.end(), crc);
}

std::byte* put_atomic_response(std::byte* out, const Frame& response, uint32_t msn,
                               bool crc) noexcept {
    FieldWriter fields = begin_untagged(out, Op::atomic_response, atomic_response_size, msn);
    return seal(out, fields.put<uint32_t>(response.key).put<uint64_t>(response.operand).end(), crc);
}

std::byte* put_hello(std::byte* out, bool crc) noexcept {
    return seal(out, begin_control_write(out, ControlWrite::hello, 0, control_write_version).end(),
                crc);
}

std::byte* put_nudge_address(std::byte* out, NudgeAddress address, bool crc) noexcept {
    FieldWriter fields = begin_control_write(out, ControlWrite::nudge_address, nudge_address_size);
    return seal(out, fields.put<uint16_t>(address.port).put<uint16_t>(0).put(address.token).end(),
                crc);
}

std::byte* put_ack(std::byte* out, Ack ack, bool crc) noexcept {
    FieldWriter fields = begin_control_write(out, ControlWrite::ack, ack_size);
    return seal(out, fields.put<uint32_t>(ack.executed).put<uint32_t>(ack.credits).end(), crc);
}

std::byte* put_status(std::byte* out, Ack ack, ControlState control, bool crc) noexcept {
    FieldWriter fields = begin_control_write(out, ControlWrite::status, status_size);
    fields.put<uint32_t>(ack.executed).put<uint32_t>(ack.credits).put<uint32_t>(control.wanted);
    fields.put<uint32_t>(
        (control.closing ? status_closing : 0) | (control.drained ? status_drained : 0) |
        (control.streaming ? status_streaming : 0) | (control.polling ? status_polling : 0));
    return seal(out, fields.end(), crc);
}

}  // namespace dapple::soft::iwarp
