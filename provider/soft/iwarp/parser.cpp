// The parser's framing: finding each FPDU's end, moving its payload and checking its CRC.
#include "provider/soft/iwarp/parser.hpp"

#include <algorithm>

namespace dapple::soft::iwarp {
namespace {

// A payload shorter than this is cheaper to copy from the read-ahead buffer than to receive with a
// system call of its own.
constexpr uint32_t shortest_direct_receive = 4096;

static_assert(BlockPool::block_size >= longest_fpdu);

Bytes take(Bytes& input, size_t limit) noexcept {
    const Bytes taken = input.first(std::min(limit, input.size()));
    input = input.subspan(taken.size());
    return taken;
}

}  // namespace

bool Parser::feed(Bytes input) noexcept {
    while (!stopped_ && !input.empty()) {
        if (!(in_body_ ? take_body(input) : take_header(input))) stopped_ = true;
    }
    return !stopped_;
}

uint32_t Parser::wanted() const noexcept {
    if (in_body_) return header_.payload + trailer_size(header_.payload) - placed_ - kept_;
    return untagged_header_size - raw_size_;  // the size of the shortest FPDU, too
}

bool Parser::take_header(Bytes& input) noexcept {
    constexpr size_t control_at = length_field_size;
    // This copies as much as the longer kind of header, since only the header itself tells its
    // size.
    const size_t had = raw_size_;
    const size_t seen = std::min<size_t>(untagged_header_size, had + input.size());
    std::memcpy(raw_.data() + had, input.data(), seen - had);
    const bool tagged =
        seen > control_at && (std::to_integer<uint8_t>(raw_[control_at]) & ddp_tagged) != 0;
    const size_t size = tagged ? tagged_header_size : untagged_header_size;
    raw_size_ += take(input, size - had).size();
    if (raw_size_ < size) return true;

    echo_size_ = raw_size_;
    if (!read_header()) return false;
    in_body_ = true;
    // The consumer may change a Write's target at any time, so the CRC cannot be computed over
    // bytes that are already placed.
    placing_ = header_.payload > inline_size && !(crc_ && header_.op == Op::write);
    if (crc_) {
        sum_ = {};
        sum_.add(raw_.data(), raw_size_);
    }
    return true;
}

bool Parser::take_body(Bytes& input) noexcept {
    if (kept_ == 0 && input.size() >= wanted()) return finish(take(input, wanted()).data());

    if (placing_ && placeable() != 0) {
        std::array<iovec, max_segments> room;
        const auto length = static_cast<uint32_t>(std::min<size_t>(placeable(), input.size()));
        for (const iovec& span : ask_destination(length, room)) {
            const Bytes part = take(input, span.iov_len);
            if (part.empty()) continue;
            std::memcpy(span.iov_base, part.data(), part.size());
            if (crc_) sum_.add(part.data(), part.size());
            placed_ += part.size();
        }
        return true;
    }

    std::byte* const store = keep();
    if (store == nullptr) return stop(Cause::local_catastrophe);
    const Bytes part = take(input, wanted());
    std::memcpy(store + kept_, part.data(), part.size());
    kept_ += part.size();
    return wanted() != 0 || finish(store);
}

uint32_t Parser::placeable() const noexcept {
    const uint32_t done = placed_ + kept_ + tail_size;
    return header_.payload > done ? header_.payload - done : 0;
}

Spans Parser::ask_destination(uint32_t length, std::span<iovec> out) noexcept {
    const Spans spans = sink_.placement(frame_, placed_, length, out);
    placing_ = !spans.empty();
    return spans;
}

// Returns the buffer for the bytes that are not placed, or null if memory has run out.
std::byte* Parser::keep() noexcept {
    if (header_.payload - placed_ <= inline_size) return inline_buffer_.data();
    if (!block_) block_ = pool_.borrow();
    return block_.get();
}

Spans Parser::direct_buffers(std::span<iovec> out) noexcept {
    if (stopped_ || !in_body_ || placeable() < shortest_direct_receive) return {};
    if (placing_) {
        const Spans spans = ask_destination(placeable(), out);
        if (placing_) return spans;
    }
    std::byte* const store = keep();
    if (store == nullptr) return {};
    out[0] = {store + kept_, placeable()};
    return out.first(1);
}

void Parser::commit_direct(Spans buffers, size_t count) noexcept {
    if (!placing_) {
        kept_ += count;
        return;
    }
    placed_ += count;
    if (!crc_) return;
    for (const iovec& span : buffers) {
        const size_t part = std::min(count, span.iov_len);
        sum_.add(span.iov_base, part);
        count -= part;
    }
}

// `rest` holds the payload that is not placed, and then the trailer.
bool Parser::finish(const std::byte* rest) noexcept {
    const uint32_t size = header_.payload - placed_;
    if (crc_) {
        const uint32_t summed = size + padding(header_.payload);
        sum_.add(rest, summed);
        const uint32_t expected = sum_.field();
        if (std::memcmp(rest + summed, &expected, crc_size) != 0) {
            echo_size_ = 0;
            return stop(Cause::bad_crc);
        }
    }
    const bool carry_on = deliver({rest, size});
    in_body_ = false;
    raw_size_ = echo_size_ = 0;
    placed_ = kept_ = 0;
    block_.reset();
    return carry_on;
}

bool Parser::stop(Cause cause) noexcept {
    sink_.on_error(cause);
    return false;
}

}  // namespace dapple::soft::iwarp
