#include "provider/soft/flow/records.hpp"

#include "provider/core/sys/wire_fields.hpp"

namespace dapple::soft::flow {
namespace {

// A frame's code is first_frame_code plus its FrameType.
constexpr uint8_t padding_code = 0;
constexpr uint8_t status_code = 1;
constexpr uint8_t first_frame_code = 2;

constexpr size_t common_size = 12;
constexpr size_t status_size = common_size + 4;

constexpr uint8_t flag_solicited = 0x1;
constexpr uint8_t flag_invalidates = 0x2;
constexpr uint8_t flag_with_immediate = 0x4;

constexpr uint8_t flag_closing = 0x1;
constexpr uint8_t flag_drained = 0x2;
constexpr uint8_t flag_streaming = 0x4;
constexpr uint8_t flag_polling = 0x8;

// Calls visit(field) for each field that follows the common ones, in their order on the wire.
template <typename FrameT, typename Visit>
constexpr void for_each_field(FrameT& frame, Visit&& visit) noexcept {
    const auto fields = [&](auto&... field) { (visit(field), ...); };
    switch (frame.type) {
        case FrameType::send: return fields(frame.remaining, frame.key);
        case FrameType::write:
            return fields(frame.remaining, frame.key, frame.immediate, frame.address);
        case FrameType::immediate: return fields(frame.immediate);
        case FrameType::read: return fields(frame.length, frame.key, frame.address);
        case FrameType::fetch_add: return fields(frame.key, frame.address, frame.operand);
        case FrameType::compare_swap:
            return fields(frame.key, frame.address, frame.operand, frame.swap);
        case FrameType::read_response: return fields(frame.remaining);
        case FrameType::atomic_response: return fields(frame.operand);
    }
}

FieldWriter put_common(std::byte* out, uint8_t code, uint8_t flags, uint16_t payload_size,
                       Ack ack) noexcept {
    FieldWriter fields(out);
    fields.put(code).put(flags).put(payload_size).put(ack.executed).put(ack.credits);
    return fields;
}

// Only a Send may invalidate, only a Write may carry immediate data, and a message's last fragment
// holds its whole tail.
bool is_consistent(const Frame& frame, size_t payload_size) noexcept {
    return (!frame.invalidates || frame.type == FrameType::send) &&
           (!frame.with_immediate || frame.type == FrameType::write) &&
           (frame.has_payload() || payload_size == 0) && payload_size <= max_record_payload &&
           (frame.last || (payload_size != 0 && frame.remaining >= tail_size));
}

}  // namespace

size_t header_size(FrameType type) noexcept {
    size_t size = common_size;
    const Frame frame{type};
    for_each_field(frame, [&](auto field) { size += sizeof field; });
    return size;
}

std::byte* put_frame(std::byte* out, const Frame& fragment, Ack ack) noexcept {
    const uint8_t flags = (fragment.solicited ? flag_solicited : 0) |
                          (fragment.invalidates ? flag_invalidates : 0) |
                          (fragment.with_immediate ? flag_with_immediate : 0);
    FieldWriter fields = put_common(out, first_frame_code + static_cast<uint8_t>(fragment.type),
                                    flags, fragment.has_payload() ? fragment.length : 0, ack);
    for_each_field(fragment, [&](auto field) { fields.put(field); });
    return fields.end();
}

std::byte* put_status(std::byte* out, Ack ack, ControlState control) noexcept {
    const uint8_t flags =
        (control.closing ? flag_closing : 0) | (control.drained ? flag_drained : 0) |
        (control.streaming ? flag_streaming : 0) | (control.polling ? flag_polling : 0);
    return put_common(out, status_code, flags, 0, ack).put(control.wanted).end();
}

// The block may hold another connection's old data, which must not reach this peer.
void put_padding(std::span<std::byte> rest_of_block) noexcept {
    std::ranges::fill(rest_of_block, std::byte{padding_code});
}

Record Record::parse(Bytes bytes, size_t rest_of_block) noexcept {
    const auto code = static_cast<uint8_t>(bytes.front());
    if (code == padding_code) {
        return {bytes.size() == rest_of_block ? Kind::padding : Kind::incomplete, rest_of_block};
    }
    const auto type = static_cast<FrameType>(code - first_frame_code);
    const bool is_status = code == status_code;
    if (rest_of_block < common_size || (!is_status && type > FrameType::atomic_response)) {
        return {Kind::malformed};
    }
    if (bytes.size() < common_size) return {Kind::incomplete};

    FieldReader fields(bytes.subspan(1));
    const auto flags = fields.get<uint8_t>();
    const size_t payload_size = fields.get<uint16_t>();
    Record record{is_status ? Kind::status : Kind::frame,
                  (is_status ? status_size : header_size(type)) + payload_size};
    if (record.size > rest_of_block) return {Kind::malformed};
    if (record.size > bytes.size()) return {Kind::incomplete};
    record.ack.executed = fields.get<uint32_t>();
    record.ack.credits = fields.get<uint32_t>();
    if (is_status) {
        record.control = {.wanted = fields.get<uint32_t>(),
                          .closing = (flags & flag_closing) != 0,
                          .drained = (flags & flag_drained) != 0,
                          .streaming = (flags & flag_streaming) != 0,
                          .polling = (flags & flag_polling) != 0};
        return record;
    }

    Frame& frame = record.frame;
    frame = {.type = type,
             .solicited = (flags & flag_solicited) != 0,
             .invalidates = (flags & flag_invalidates) != 0,
             .with_immediate = (flags & flag_with_immediate) != 0,
             .length = static_cast<uint32_t>(payload_size)};
    for_each_field(frame, [&]<typename T>(T& field) { field = fields.get<T>(); });
    frame.last = frame.remaining == 0;
    record.payload = fields.take(payload_size);
    if (!is_consistent(frame, payload_size)) record.kind = Kind::malformed;
    return record;
}

Flow::LastWord to_last_word(const Termination& termination) noexcept {
    Flow::LastWord word{};
    FieldWriter(word)
        .put(static_cast<uint32_t>(termination.fault))
        .put(termination.ack.executed)
        .put(termination.ack.credits);
    return word;
}

Termination from_last_word(const Flow::LastWord& word) noexcept {
    FieldReader fields(word);
    const auto fault = std::min(fields.get<uint32_t>(), static_cast<uint32_t>(Fault::local));
    return {.fault = static_cast<Fault>(fault),
            .ack = {.executed = fields.get<uint32_t>(), .credits = fields.get<uint32_t>()}};
}

}  // namespace dapple::soft::flow
