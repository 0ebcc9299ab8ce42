#include "provider/soft/iwarp/transmitter.hpp"

#include <algorithm>

#include "provider/soft/iwarp/socket.hpp"
#include "provider/soft/memory/copy.hpp"

namespace dapple::soft::iwarp {
namespace {

// The longest payload that the length field allows, rounded down to whole cache lines.
constexpr uint32_t longest_dapple_payload = 65472;
// The bounds of MULPDU (RFC 5044 section 4.5), as sizes of an FPDU.
constexpr uint32_t shortest_foreign_fpdu = 128;
constexpr uint32_t longest_foreign_fpdu = 64768;

// Up to this size, copying a payload costs less than the system call that the copy may save.
constexpr uint32_t longest_copy = 16 * 1024;
// The most that one push() sends. CRCs are computed before the socket says how much it will take,
// so a batch with CRCs is smaller.
constexpr uint32_t batch_bytes = 1024 * 1024;
constexpr uint32_t crc_batch_bytes = 256 * 1024;

constexpr uint32_t immediate_fpdu_size = fpdu_size(Op::immediate, immediate_size);
constexpr uint32_t longest_control_write = fpdu_size(Op::write, status_size);

static_assert(SendBuffer::reserve >= longest_control_write + longest_terminate);

// Walks through a payload from some offset on.
class Cursor {
public:
    Cursor(Spans spans, size_t offset) noexcept : next_(spans.data()), skip_(offset) {}

    // Returns the next contiguous piece, of between 1 and `limit` bytes. That many must remain.
    iovec take(size_t limit) noexcept {
        while (skip_ >= next_->iov_len) skip_ -= next_++->iov_len;
        const iovec piece{static_cast<std::byte*>(next_->iov_base) + skip_,
                          std::min(limit, next_->iov_len - skip_)};
        skip_ += piece.iov_len;
        return piece;
    }

private:
    const iovec* next_;
    size_t skip_;
};

}  // namespace

// FPDUs laid out for one gathered write. The payloads stay in the consumer's memory. Each span of
// framing between them holds one FPDU's trailer and the next one's header.
struct Transmitter::Batch {
    static constexpr size_t max_fpdus = 64;

    struct Mark {
        uint32_t wire_end;     // bytes of the batch up to the end of this FPDU
        uint32_t message_end;  // the offset in the message that it reaches
    };

    void add(const iovec& span) noexcept {
        spans[span_count++] = span;
        size += span.iov_len;
    }
    // Adds the framing written since the last call.
    void add_framing(std::byte* end) noexcept {
        add({pending, static_cast<size_t>(end - pending)});
        pending = end;
    }

    std::array<iovec, 2 + 2 * max_fpdus + max_segments> spans;
    std::array<Mark, max_fpdus> marks;
    std::array<std::byte, max_fpdus*(untagged_header_size + longest_trailer) + immediate_fpdu_size>
        framing;
    std::byte* pending = framing.data();
    size_t span_count = 1;  // spans[0] is left for SendBuffer::send()
    size_t fpdu_count = 0;
    uint32_t size = 0;
};

void Transmitter::set_params(const MpaParams& params) noexcept {
    crc_ = params.crc;
    reads_out_ = params.reads_out;
    can_probe_ = params.can_probe;
}

void Transmitter::set_peer(bool dapple) noexcept {
    dapple_ = dapple;
    if (dapple) {
        longest_payload_ = longest_dapple_payload;
        return;
    }
    const uint32_t fpdu = std::clamp(tcp::segment_size(send_buffer_.socket()),
                                     shortest_foreign_fpdu, longest_foreign_fpdu);
    longest_payload_ = fpdu / 4 * 4 - untagged_header_size - crc_size;
}

void Transmitter::push_hello() noexcept {
    if (std::byte* const out = send_buffer_.claim(longest_control_write))
        send_buffer_.commit(put_hello(out, crc_));
}

void Transmitter::push_nudge_address(NudgeAddress address) noexcept {
    if (std::byte* const out = send_buffer_.claim(longest_fixed_fpdu)) {
        send_buffer_.commit(put_nudge_address(out, address, crc_));
    }
}

void Transmitter::push_rtr(Rtr rtr) noexcept {
    if (rtr == Rtr::read) push_probe();
    if (rtr != Rtr::write) return;
    if (std::byte* const out = send_buffer_.claim(longest_fixed_fpdu)) {
        send_buffer_.commit(put_empty_write(out, crc_));
    }
}

Link::Pushed Transmitter::push(const Frame& message, const Sgl& payload, uint32_t& offset,
                               Ack ack) noexcept {
    const auto outcome = [](bool whole) {
        return whole ? Link::Pushed::wholly : Link::Pushed::partly;
    };
    refused_read_ = false;
    if (!push_ack(ack)) return Link::Pushed::partly;
    if (message.needs_response()) return outcome(push_request(message));
    if (!message.has_payload()) return outcome(push_fixed(message));

    // The source of a Read may change at any time, so its CRC can only be computed over a copy.
    // Only the kernel may read memory that can fault.
    const bool copies = message.length - offset <= longest_copy || payload.may_fault ||
                        (crc_ && message.type == FrameType::read_response);
    const Link::Pushed pushed = copies ? copy_fragments(message, payload, offset)
                                       : outcome(gather_fragments(message, payload.spans, offset));
    mid_message_ = pushed != Link::Pushed::wholly && offset != 0;
    if (pushed != Link::Pushed::wholly) return pushed;
    count(message);
    // A stream of long messages may never be flushed between two of them.
    if (message.length > longest_copy) probe();
    return pushed;
}

bool Transmitter::push_ack(Ack ack) noexcept {
    if (!dapple_ || ack == ack_) return true;
    std::byte* const out = send_buffer_.claim(longest_control_write);
    if (out == nullptr) return false;
    send_buffer_.commit(put_ack(out, ack, crc_));
    ack_ = ack;
    return true;
}

bool Transmitter::push_status(Ack ack, ControlState control) noexcept {
    if (!dapple_ || control == control_) return push_ack(ack);
    std::byte* const out = send_buffer_.claim(longest_control_write);
    if (out == nullptr) return false;
    send_buffer_.commit(put_status(out, ack, control, crc_));
    ack_ = ack;
    control_ = control;
    return true;
}

bool Transmitter::push_request(const Frame& request) noexcept {
    refused_read_ = open_.size() >= reads_out_;
    std::byte* const out = refused_read_ ? nullptr : send_buffer_.claim(longest_fixed_fpdu);
    if (out == nullptr) return false;
    if (request.type == FrameType::read) {
        const uint32_t msn = open_.add({OpenRequest::Kind::read, request.length, pushed_});
        send_buffer_.commit(put_read_request(out, request, msn, crc_));
    } else {
        const uint32_t msn = open_.add({OpenRequest::Kind::atomic, 0, pushed_});
        send_buffer_.commit(put_atomic_request(out, request, msn, crc_));
    }
    covered_ = ++pushed_;
    return true;
}

bool Transmitter::push_fixed(const Frame& message) noexcept {
    std::byte* const out = send_buffer_.claim(longest_fixed_fpdu);
    if (out == nullptr) return false;
    send_buffer_.commit(message.type == FrameType::immediate
                            ? put_immediate(out, message, send_msn_, crc_)
                            : put_atomic_response(out, message, atomic_response_msn_++, crc_));
    count(message);
    return true;
}

Link::Pushed Transmitter::copy_fragments(const Frame& message, const Sgl& payload,
                                         uint32_t& offset) noexcept {
    for (const uint32_t start = offset; offset - start < crc_batch_bytes;) {
        const Header header = header_at(message, offset);
        std::byte* const out =
            send_buffer_.claim(fpdu_size(header.op, header.payload) + immediate_fpdu_size);
        if (out == nullptr) return Link::Pushed::partly;
        std::byte* const body = put_header(out, header);
        if (!gather(body, payload, offset, header.payload)) return Link::Pushed::bad_memory;
        std::byte* const end = seal(out, body + header.payload, crc_);
        send_buffer_.commit(header.last ? put_trailing_immediate(end, message) : end);
        offset += header.payload;
        if (header.last) return Link::Pushed::wholly;
    }
    return Link::Pushed::partly;
}

bool Transmitter::gather_fragments(const Frame& message, Spans payload, uint32_t& offset) noexcept {
    // This avoids building a batch while the socket is still full.
    if (send_buffer_.stalled() && !send_buffer_.flush()) return false;

    Batch batch;
    Cursor source(payload, offset);
    std::byte* framing = batch.pending;
    const uint32_t budget = crc_ ? crc_batch_bytes : batch_bytes;
    for (uint32_t at = offset;
         at != message.length && at - offset < budget && batch.fpdu_count < Batch::max_fpdus;) {
        const Header header = header_at(message, at);
        Crc sum;
        std::byte* const header_end = put_header(framing, header);
        if (crc_) sum.add(framing, header_end - framing);
        batch.add_framing(header_end);
        for (size_t left = header.payload; left != 0;) {
            const iovec piece = source.take(left);
            if (crc_) sum.add(piece.iov_base, piece.iov_len);
            batch.add(piece);
            left -= piece.iov_len;
        }
        framing = put_trailer(header_end, header.payload, crc_ ? &sum : nullptr);
        if (header.last) framing = put_trailing_immediate(framing, message);
        at += header.payload;
        batch.marks[batch.fpdu_count++] = {batch.size + static_cast<uint32_t>(framing - header_end),
                                           at};
    }
    batch.add_framing(framing);

    const std::span spans(batch.spans.data(), batch.span_count);
    const size_t taken = send_buffer_.send(spans, batch.size);
    if (taken == 0) return false;
    const Batch::Mark* reached = batch.marks.data();
    while (reached->wire_end < taken) ++reached;
    // The rest of a partly sent FPDU is copied, since it must be finished even if the consumer's
    // memory is freed.
    if (const auto rest = static_cast<uint32_t>(reached->wire_end - taken); rest != 0) {
        std::byte* const out = send_buffer_.claim(rest);
        if (out == nullptr || !gather(out, Sgl{spans.subspan(1)}, taken, rest)) return false;
        send_buffer_.commit(out + rest);
    }
    offset = reached->message_end;
    return offset == message.length;
}

Header Transmitter::header_at(const Frame& message, uint32_t offset) const noexcept {
    const uint32_t left = message.length - offset;
    const bool last = left <= longest_payload_;
    const uint32_t payload = last ? left : std::min(longest_payload_, left - tail_size);
    if (message.type == FrameType::send) {
        return {send_op(message), last,     payload, message.invalidates ? message.key : 0,
                offset,           send_msn_};
    }
    if (message.type == FrameType::read_response) {
        return {Op::read_response, last, payload, message.key, message.address + offset};
    }
    // The peer refuses key 0 at any address. The address is zeroed so that the Write cannot be
    // mistaken for a control write.
    const uint64_t address = dapple_ && message.key == 0 ? 0 : message.address;
    return {Op::write, last, payload, message.key, address + offset};
}

// Writes the Immediate Data message that follows the last FPDU of a Write with immediate.
std::byte* Transmitter::put_trailing_immediate(std::byte* out,
                                               const Frame& message) const noexcept {
    return message.with_immediate ? put_immediate(out, message, send_msn_, crc_) : out;
}

void Transmitter::count(const Frame& message) noexcept {
    if (message.type == FrameType::read_response || message.type == FrameType::atomic_response)
        return;
    if (message.type != FrameType::write || message.with_immediate) ++send_msn_;
    pushed_ += message.with_immediate ? 2 : 1;
}

void Transmitter::probe() noexcept {
    if (dapple_ || !can_probe_ || probing_ || mid_message_ || covered_ == pushed_) return;
    if (open_.size() < reads_out_) push_probe();
}

void Transmitter::push_probe() noexcept {
    std::byte* const out = send_buffer_.claim(longest_fixed_fpdu);
    if (out == nullptr) return;
    const uint32_t msn = open_.add({OpenRequest::Kind::probe, 0, pushed_});
    send_buffer_.commit(
        put_read_request(out, {.type = FrameType::read, .key = placeholder_key}, msn, crc_));
    covered_ = pushed_;
    probing_ = true;
}

bool Transmitter::flush() noexcept {
    probe();
    if (!send_buffer_.flush()) return false;
    written_ = pushed_;
    // The buffer may have had no room for the probe before.
    probe();
    return send_buffer_.flush();
}

std::optional<uint32_t> Transmitter::presumed_executed() const noexcept {
    if (dapple_ || can_probe_) return std::nullopt;
    // An unanswered read holds back all that follows it.
    if (open_.empty()) return written_;
    const uint32_t before_read = open_.oldest().preceding;
    return static_cast<int32_t>(written_ - before_read) < 0 ? written_ : before_read;
}

void Transmitter::push_final_fpdus(Ack ack, std::optional<Cause> cause, Bytes echo) noexcept {
    std::byte* out = send_buffer_.claim_reserve(longest_control_write + longest_terminate);
    if (out == nullptr) return;
    if (dapple_ && ack != ack_) out = put_ack(out, ack, crc_);
    if (cause) out = put_terminate(out, *cause, echo, crc_);
    send_buffer_.commit(out);
}

}  // namespace dapple::soft::iwarp
