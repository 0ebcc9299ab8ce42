#include "provider/soft/iwarp/transmitter.hpp"

#include <algorithm>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

// The most that the length field can say, in whole cache lines.
constexpr uint32_t longest_dapple_payload = 65472;
// The bounds of MULPDU (RFC 5044 section 4.5), as sizes of an FPDU.
constexpr uint32_t shortest_foreign_fpdu = 128;
constexpr uint32_t longest_foreign_fpdu = 64768;

// Up to here, copying a payload costs less than the system call that it may then share.
constexpr uint32_t longest_copy = 16 * 1024;
// What one push() may send. Sums are taken before the socket says how much it wants, so a batch
// with CRCs is smaller.
constexpr uint32_t batch_bytes = 1024 * 1024;
constexpr uint32_t summed_batch_bytes = 256 * 1024;

constexpr uint32_t longest_sequel = fpdu_size(Op::immediate, immediate_size);
constexpr uint32_t longest_notice = fpdu_size(Op::write, status_size);

static_assert(Outbox::reserve >= longest_notice + longest_terminate);

// Walks through a payload from some offset on.
class Cursor {
public:
    Cursor(Spans spans, size_t offset) noexcept : next_(spans.data()), skip_(offset) {}

    // The next contiguous piece, of between 1 and `most` bytes. That many must remain.
    iovec take(size_t most) noexcept {
        while (skip_ >= next_->iov_len) skip_ -= next_++->iov_len;
        const iovec piece{static_cast<std::byte*>(next_->iov_base) + skip_,
                          std::min(most, next_->iov_len - skip_)};
        skip_ += piece.iov_len;
        return piece;
    }

    std::byte* copy_to(std::byte* out, size_t size) noexcept {
        for (const std::byte* const end = out + size; out != end;) {
            const iovec piece = take(end - out);
            std::memcpy(out, piece.iov_base, piece.iov_len);
            out += piece.iov_len;
        }
        return out;
    }

private:
    const iovec* next_;
    size_t skip_;
};

}  // namespace

// FPDUs laid out for one gathered write: their payloads where the consumer has them, and between
// those the framing, where one's trailer adjoins the next one's header.
struct Transmitter::Batch {
    static constexpr size_t most_fpdus = 64;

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

    std::array<iovec, 2 + 2 * most_fpdus + max_segments> spans;
    std::array<Mark, most_fpdus> marks;
    std::array<std::byte, most_fpdus*(untagged_header_size + longest_trailer) + longest_sequel>
        framing;
    std::byte* pending = framing.data();
    size_t span_count = 1;  // the first is the outbox's
    size_t fpdu_count = 0;
    uint32_t size = 0;
};

void Transmitter::set_terms(const Terms& terms) noexcept {
    crc_ = terms.crc;
    reads_out_ = terms.reads_out;
    can_probe_ = terms.can_probe;
}

void Transmitter::set_peer(bool dapple) noexcept {
    dapple_ = dapple;
    if (dapple) {
        longest_payload_ = longest_dapple_payload;
        return;
    }
    const uint32_t fpdu = std::clamp(tcp::segment_size(outbox_.socket()), shortest_foreign_fpdu,
                                     longest_foreign_fpdu);
    longest_payload_ = fpdu / 4 * 4 - untagged_header_size - crc_size;
}

void Transmitter::push_hello() noexcept {
    if (std::byte* const out = outbox_.claim(longest_notice)) outbox_.commit(put_hello(out, crc_));
}

void Transmitter::push_rtr(Rtr rtr) noexcept {
    if (rtr == Rtr::read) push_probe();
    if (rtr != Rtr::write) return;
    if (std::byte* const out = outbox_.claim(longest_fixed_fpdu)) {
        outbox_.commit(put_empty_write(out, crc_));
    }
}

bool Transmitter::push(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept {
    refused_read_ = false;
    if (!push_ack(ack)) return false;
    switch (message.type) {
        case FrameType::read:
        case FrameType::fetch_add:
        case FrameType::compare_swap: return push_request(message);
        case FrameType::immediate:
        case FrameType::atomic_response: return push_fixed(message);
        case FrameType::send:
        case FrameType::write:
        case FrameType::read_response: break;
    }
    // The source of a read may change at any time, so only a copy can be summed.
    const bool small = message.length - offset <= longest_copy;
    const bool whole = small || (crc_ && message.type == FrameType::read_response)
                           ? copy_fragments(message, payload, offset)
                           : gather_fragments(message, payload, offset);
    mid_message_ = !whole && offset != 0;
    if (!whole) return false;
    count(message);
    // A stream of long messages may never be flushed between two of them.
    if (message.length > longest_copy) probe();
    return true;
}

bool Transmitter::push_ack(Ack ack) noexcept {
    if (!dapple_ || ack == ack_) return true;
    std::byte* const out = outbox_.claim(longest_notice);
    if (out == nullptr) return false;
    outbox_.commit(put_ack(out, ack, crc_));
    ack_ = ack;
    return true;
}

bool Transmitter::push_status(Ack ack, ControlState control) noexcept {
    if (!dapple_ || control == control_) return push_ack(ack);
    std::byte* const out = outbox_.claim(longest_notice);
    if (out == nullptr) return false;
    outbox_.commit(put_status(out, ack, control, crc_));
    ack_ = ack;
    control_ = control;
    return true;
}

bool Transmitter::push_request(const Frame& request) noexcept {
    refused_read_ = open_.size() >= reads_out_;
    std::byte* const out = refused_read_ ? nullptr : outbox_.claim(longest_fixed_fpdu);
    if (out == nullptr) return false;
    if (request.type == FrameType::read) {
        const uint32_t msn = open_.add({OpenRequest::Kind::read, request.length, pushed_});
        outbox_.commit(put_read_request(out, request, msn, crc_));
    } else {
        const uint32_t msn = open_.add({OpenRequest::Kind::atomic, 0, pushed_});
        outbox_.commit(put_atomic_request(out, request, msn, crc_));
    }
    covered_ = ++pushed_;
    return true;
}

bool Transmitter::push_fixed(const Frame& message) noexcept {
    std::byte* const out = outbox_.claim(longest_fixed_fpdu);
    if (out == nullptr) return false;
    outbox_.commit(message.type == FrameType::immediate
                       ? put_immediate(out, message, send_msn_, crc_)
                       : put_atomic_response(out, message, atomic_response_msn_++, crc_));
    count(message);
    return true;
}

bool Transmitter::copy_fragments(const Frame& message, Spans payload, uint32_t& offset) noexcept {
    Cursor source(payload, offset);
    for (const uint32_t start = offset; offset - start < summed_batch_bytes;) {
        const Header header = header_at(message, offset);
        std::byte* const out = outbox_.claim(fpdu_size(header.op, header.payload) + longest_sequel);
        if (out == nullptr) return false;
        std::byte* const end =
            seal(out, source.copy_to(put_header(out, header), header.payload), crc_);
        outbox_.commit(header.last ? put_sequel(end, message) : end);
        offset += header.payload;
        if (header.last) return true;
    }
    return false;
}

bool Transmitter::gather_fragments(const Frame& message, Spans payload, uint32_t& offset) noexcept {
    // Finds out cheaply that the socket is still full.
    if (outbox_.stalled() && !outbox_.flush()) return false;

    Batch batch;
    Cursor source(payload, offset);
    std::byte* framing = batch.pending;
    const uint32_t budget = crc_ ? summed_batch_bytes : batch_bytes;
    for (uint32_t at = offset;
         at != message.length && at - offset < budget && batch.fpdu_count < Batch::most_fpdus;) {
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
        if (header.last) framing = put_sequel(framing, message);
        at += header.payload;
        batch.marks[batch.fpdu_count++] = {batch.size + static_cast<uint32_t>(framing - header_end),
                                           at};
    }
    batch.add_framing(framing);

    const std::span spans(batch.spans.data(), batch.span_count);
    const size_t taken = outbox_.send(spans, batch.size);
    if (taken == 0) return false;
    const Batch::Mark* reached = batch.marks.data();
    while (reached->wire_end < taken) ++reached;
    // An FPDU that has begun must end, whatever becomes of the consumer's memory.
    if (const auto rest = static_cast<uint32_t>(reached->wire_end - taken); rest != 0) {
        std::byte* const out = outbox_.claim(rest);
        if (out == nullptr) return false;
        outbox_.commit(Cursor(spans.subspan(1), taken).copy_to(out, rest));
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
    // Key 0 is refused whatever the address, which must not make it look like a notice.
    const uint64_t address = dapple_ && message.key == 0 ? 0 : message.address;
    return {Op::write, last, payload, message.key, address + offset};
}

// What follows a message's last FPDU.
std::byte* Transmitter::put_sequel(std::byte* out, const Frame& message) const noexcept {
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
    std::byte* const out = outbox_.claim(longest_fixed_fpdu);
    if (out == nullptr) return;
    const uint32_t msn = open_.add({OpenRequest::Kind::probe, 0, pushed_});
    outbox_.commit(
        put_read_request(out, {.type = FrameType::read, .key = placeholder_stag}, msn, crc_));
    covered_ = pushed_;
    probing_ = true;
}

bool Transmitter::flush() noexcept {
    probe();
    if (!outbox_.flush()) return false;
    written_ = pushed_;
    // There may have been no room for it before.
    probe();
    return outbox_.flush();
}

std::optional<uint32_t> Transmitter::presumed_executed() const noexcept {
    if (dapple_ || can_probe_) return std::nullopt;
    // An unanswered read holds back all that follows it.
    if (open_.empty()) return written_;
    const uint32_t before_read = open_.oldest().preceding;
    return static_cast<int32_t>(written_ - before_read) < 0 ? written_ : before_read;
}

void Transmitter::push_last_words(Ack ack, std::optional<Cause> cause, Bytes echo) noexcept {
    std::byte* out = outbox_.claim_reserve(longest_notice + longest_terminate);
    if (out == nullptr) return;
    if (dapple_ && ack != ack_) out = put_ack(out, ack, crc_);
    if (cause) out = put_terminate(out, *cause, echo, crc_);
    outbox_.commit(out);
}

}  // namespace dapple::soft::iwarp
