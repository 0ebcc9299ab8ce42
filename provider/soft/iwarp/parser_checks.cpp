// The parser's rules: what DDP and RDMAP allow in each FPDU, and the frame that it stands for.
#include "provider/soft/iwarp/parser.hpp"

namespace dapple::soft::iwarp {
namespace {

constexpr bool is_send(Op op) { return op >= Op::send && op <= Op::send_solicited_invalidate; }

constexpr bool invalidates(Op op) {
    return op == Op::send_invalidate || op == Op::send_solicited_invalidate;
}

constexpr ControlWrite control_write_of(const Header& header) {
    return static_cast<ControlWrite>(static_cast<uint16_t>(header.offset >> 16));
}

}  // namespace

bool Parser::read_header() noexcept {
    FieldReader fields(raw_);
    const uint32_t size = length_field_size + fields.get<uint16_t>();
    const uint8_t ddp = fields.get<uint8_t>();
    const uint8_t rdmap = fields.get<uint8_t>();
    const bool tagged = (ddp & ddp_tagged) != 0;
    const auto op = static_cast<Op>(rdmap & rdmap_op_mask);

    if ((ddp & ddp_version_mask) != ddp_version) {
        return stop(tagged ? Cause::bad_tagged_version : Cause::bad_untagged_version);
    }
    if ((rdmap & rdmap_version_mask) != rdmap_version) return stop(Cause::bad_rdmap_version);
    if (op > Op::atomic_response || tagged != is_tagged(op)) return stop(Cause::unexpected_opcode);
    if (size < raw_size_) return stop(Cause::unspecified);

    header_ = {.op = op, .last = (ddp & ddp_last) != 0, .payload = size - raw_size_};
    header_.stag = fields.get<uint32_t>();
    is_control_write_ = false;
    Message& message = !tagged ? untagged_ : op == Op::write ? write_ : read_response_;
    if (tagged) {
        header_.offset = fields.get<uint64_t>();
        is_control_write_ = control_writes_ && op == Op::write && header_.stag == 0 &&
                            header_.offset >> 32 == control_write_mark;
        if (is_control_write_) return check_control_write();
        if (!check_tagged(message)) return false;
    } else {
        const uint32_t queue = fields.get<uint32_t>();
        header_.msn = fields.get<uint32_t>();
        header_.offset = fields.get<uint32_t>();
        if (!invalidates(op)) header_.stag = 0;
        if (!check_untagged(message, queue)) return false;
    }
    message = {!header_.last, op, header_.stag, header_.offset + header_.payload};
    return true;
}

bool Parser::check_tagged(const Message& message) noexcept {
    if (message.open) {
        if (header_.stag != message.stag) return stop(Cause::sink_stag_invalid);
        if (header_.offset != message.offset) return stop(Cause::sink_out_of_bounds);
    }
    if (header_.op == Op::read_response) {
        if (open_.empty() || open_.oldest().kind == OpenRequest::Kind::atomic) {
            return stop(Cause::unexpected_opcode);
        }
        const uint32_t asked = open_.oldest().length;
        // An empty segment's STag and offset are not to be checked (RFC 5041 section 7.1).
        if (asked == 0) header_.offset = 0;
        if (asked != 0 && header_.stag != open_.oldest_msn()) return stop(Cause::sink_stag_invalid);
        const uint64_t end = header_.offset + header_.payload;
        if ((!message.open && header_.offset != 0) || end > asked ||
            (header_.last && end != asked)) {
            return stop(Cause::sink_out_of_bounds);
        }
    }
    frame_ = {.type = header_.op == Op::write ? FrameType::write : FrameType::read_response,
              .last = header_.last,
              .length = header_.payload,
              .key = header_.stag,
              .address = header_.offset};
    return true;
}

bool Parser::check_untagged(const Message& message, uint32_t queue) noexcept {
    const Op op = header_.op;
    if (queue != static_cast<uint32_t>(queue_of(op))) return stop(Cause::bad_queue);
    // A Terminate may interrupt a message. Its MSN is not checked, since there is no point in
    // answering one Terminate with another.
    if (op == Op::terminate) {
        const bool fits =
            header_.payload >= terminate_control_size && header_.payload <= inline_size;
        return fits || stop(Cause::unspecified);
    }
    if (message.open && op != message.op) return stop(Cause::unexpected_opcode);
    if (header_.msn != next_msn_[queue]) return stop(Cause::bad_msn);
    if (header_.offset != (message.open ? message.offset : 0)) {
        return stop(Cause::bad_message_offset);
    }
    if (header_.last) ++next_msn_[queue];

    if (is_send(op)) {
        if (message.open && header_.stag != message.stag) return stop(Cause::unspecified);
        if (header_.offset + header_.payload > UINT32_MAX) return stop(Cause::message_too_long);
        frame_ = {.type = FrameType::send,
                  .last = header_.last,
                  .solicited = op >= Op::send_solicited,
                  .invalidates = invalidates(op),
                  .length = header_.payload,
                  .key = header_.stag,
                  .address = header_.offset};
        return true;
    }

    uint32_t size = immediate_size;
    if (op == Op::read_request) size = read_request_size;
    if (op == Op::atomic_request) size = atomic_request_size;
    if (op == Op::atomic_response) {
        size = atomic_response_size;
        if (open_.empty() || open_.oldest().kind != OpenRequest::Kind::atomic) {
            return stop(Cause::unexpected_opcode);
        }
    }
    if (header_.payload > size) return stop(Cause::message_too_long);
    return (header_.payload == size && header_.last) || stop(Cause::unspecified);
}

bool Parser::check_control_write() noexcept {
    const ControlWrite kind = control_write_of(header_);
    const bool known =
        (kind == ControlWrite::hello && header_.payload == 0) ||
        (kind == ControlWrite::ack && header_.payload == ack_size) ||
        (kind == ControlWrite::status && header_.payload == status_size) ||
        (kind == ControlWrite::nudge_address && header_.payload == nudge_address_size);
    return (known && header_.last) || stop(Cause::unspecified);
}

// Only a Send, a Write or a read response can have been partly placed.
bool Parser::deliver(Bytes rest) noexcept {
    FieldReader fields(rest);
    if (is_control_write_) return deliver_control_write(fields);
    switch (header_.op) {
        case Op::read_request: return deliver_read_request(rest);
        case Op::atomic_request: return deliver_atomic_request(fields);
        case Op::read_response: return deliver_response(rest);
        case Op::atomic_response:
            frame_ = {.type = FrameType::atomic_response,
                      .key = fields.get<uint32_t>(),
                      .operand = fields.get<uint64_t>()};
            if (frame_.key != open_.oldest_msn()) return stop(Cause::unspecified);
            return deliver_response({});
        case Op::immediate:
        case Op::immediate_solicited:
            frame_ = {.type = FrameType::immediate,
                      .solicited = header_.op == Op::immediate_solicited,
                      .immediate = fields.get<uint32_t>()};
            return sink_.on_frame(frame_, 0, {});
        case Op::terminate:
            sink_.on_terminate(static_cast<Cause>(fields.get<uint16_t>()));
            return false;
        default: return sink_.on_frame(frame_, placed_, rest);
    }
}

bool Parser::deliver_control_write(FieldReader fields) noexcept {
    const ControlWrite kind = control_write_of(header_);
    if (kind == ControlWrite::hello) return sink_.on_hello(static_cast<uint16_t>(header_.offset));
    if (kind == ControlWrite::nudge_address) {
        const uint16_t port = fields.get<uint32_t>() >> 16;
        return sink_.on_nudge_address({port, fields.get<uint64_t>()});
    }
    if (!sink_.on_ack({.executed = fields.get<uint32_t>(), .credits = fields.get<uint32_t>()}))
        return false;
    if (kind == ControlWrite::ack) return true;
    const uint32_t wanted = fields.get<uint32_t>();
    const uint32_t flags = fields.get<uint32_t>();
    return sink_.on_control({.wanted = wanted,
                             .closing = (flags & status_closing) != 0,
                             .drained = (flags & status_drained) != 0,
                             .streaming = (flags & status_streaming) != 0,
                             .polling = (flags & status_polling) != 0});
}

bool Parser::deliver_read_request(Bytes payload) noexcept {
    std::memcpy(raw_.data() + untagged_header_size, payload.data(), read_request_size);
    echo_size_ = longest_echo;

    FieldReader fields(payload);
    frame_ = {.type = FrameType::read};
    frame_.reply_key = fields.get<uint32_t>();
    frame_.reply_address = fields.get<uint64_t>();
    frame_.length = fields.get<uint32_t>();
    frame_.key = fields.get<uint32_t>();
    frame_.address = fields.get<uint64_t>();
    return sink_.on_frame(frame_, 0, {});
}

bool Parser::deliver_atomic_request(FieldReader fields) noexcept {
    const uint32_t code = fields.get<uint32_t>() & atomic_code_mask;
    frame_ = {.type = code == atomic_fetch_add ? FrameType::fetch_add : FrameType::compare_swap};
    frame_.reply_key = fields.get<uint32_t>();
    frame_.key = fields.get<uint32_t>();
    frame_.address = fields.get<uint64_t>();
    const uint64_t data = fields.get<uint64_t>();
    const uint64_t data_mask = fields.get<uint64_t>();
    const uint64_t compare = fields.get<uint64_t>();
    const uint64_t compare_mask = fields.get<uint64_t>();

    // DAT has no masked atomics.
    if (code == atomic_fetch_add && data_mask == 0) {
        frame_.operand = data;
    } else if (code == atomic_compare_swap && (data_mask & compare_mask) == UINT64_MAX) {
        frame_.operand = compare;
        frame_.swap = data;
    } else {
        return stop(Cause::unexpected_opcode);
    }
    return sink_.on_frame(frame_, 0, {});
}

// The request is removed before the sink is called, since the sink may send the next one at once.
bool Parser::deliver_response(Bytes rest) noexcept {
    const OpenRequest request = open_.oldest();
    if (frame_.last) open_.remove_oldest();
    return sink_.on_response(request, frame_, placed_, rest);
}

}  // namespace dapple::soft::iwarp
