#include "provider/soft/iwarp/mpa.hpp"

#include <algorithm>
#include <string_view>

namespace dapple::soft::iwarp {
namespace {

constexpr uint8_t flag_markers = 0x80;
constexpr uint8_t flag_crc = 0x40;
constexpr uint8_t flag_rejected = 0x20;
constexpr uint8_t flag_enhanced = 0x10;
// Dapple identifies itself with reserved bits. The reply's bit differs from the request's because
// siw echoes bits that it does not know.
constexpr uint8_t flag_dapple_request = 0x04;
constexpr uint8_t flag_dapple_reply = 0x02;

constexpr uint16_t depth_mask = 0x3fff;
constexpr uint16_t ird_peer_to_peer = 0x8000;
constexpr uint16_t ord_write_rtr = 0x8000;
constexpr uint16_t ord_read_rtr = 0x4000;

constexpr size_t key_size = 16;

Bytes key_of(Role sender) noexcept {
    const std::string_view key =
        sender == Role::initiator ? "MPA ID Req Frame" : "MPA ID Rep Frame";
    return std::as_bytes(std::span(key));
}

constexpr uint8_t dapple_flag_of(Role sender) {
    return sender == Role::initiator ? flag_dapple_request : flag_dapple_reply;
}

constexpr uint16_t bit_if(bool condition, uint16_t bit) { return condition ? bit : 0; }

}  // namespace

std::byte* put_mpa_frame(std::byte* out, const MpaFrame& mpa_frame, Bytes private_data) noexcept {
    FieldWriter fields(out);
    fields.put(key_of(mpa_frame.sender))
        .put<uint8_t>(bit_if(mpa_frame.markers, flag_markers) | bit_if(mpa_frame.crc, flag_crc) |
                      bit_if(mpa_frame.rejected, flag_rejected) |
                      bit_if(mpa_frame.enhanced, flag_enhanced) |
                      bit_if(mpa_frame.dapple, dapple_flag_of(mpa_frame.sender)))
        .put<uint8_t>(mpa_frame.revision)
        .put<uint16_t>(private_data.size() + (mpa_frame.enhanced ? enhancement_size : 0));
    if (mpa_frame.enhanced) {
        fields.put<uint16_t>(mpa_frame.ird | bit_if(mpa_frame.peer_to_peer, ird_peer_to_peer));
        fields.put<uint16_t>(mpa_frame.ord | bit_if(mpa_frame.write_rtr, ord_write_rtr) |
                             bit_if(mpa_frame.read_rtr, ord_read_rtr));
    }
    return fields.put(private_data).end();
}

MpaFrameReader::State MpaFrameReader::advance(size_t count) noexcept {
    const bool had_header = size_ >= mpa_header_size;
    size_ += count;
    if (!had_header) {
        // A peer that does not speak MPA is refused at its first wrong byte.
        const size_t compared = std::min(size_, key_size);
        if (std::memcmp(bytes_.data(), key_of(frame_.sender).data(), compared) != 0) {
            problem_ = "it does not speak MPA";
        } else if (size_ == mpa_header_size) {
            problem_ = read_header();
        }
    }
    if (problem_ != nullptr) return State::invalid;
    if (size_ < wanted_) return State::incomplete;
    if (frame_.enhanced) read_enhancement();
    return State::complete;
}

const char* MpaFrameReader::read_header() noexcept {
    FieldReader fields(Bytes(bytes_).subspan(key_size));
    const uint8_t flags = fields.get<uint8_t>();
    frame_.revision = fields.get<uint8_t>();
    const uint16_t length = fields.get<uint16_t>();

    frame_.markers = (flags & flag_markers) != 0;
    frame_.crc = (flags & flag_crc) != 0;
    frame_.rejected = frame_.sender == Role::responder && (flags & flag_rejected) != 0;
    frame_.enhanced = frame_.revision == 2 && (flags & flag_enhanced) != 0;
    frame_.dapple =
        (flags & (flag_dapple_request | flag_dapple_reply)) == dapple_flag_of(frame_.sender);
    frame_.echoes = frame_.sender == Role::responder && (flags & flag_dapple_request) != 0;
    // siw can reject with the request's flags and no data at all.
    if (frame_.rejected && length < enhancement_size) frame_.enhanced = false;

    const uint32_t overhead = frame_.enhanced ? enhancement_size : 0;
    if (frame_.revision != 1 && frame_.revision != 2) return "its MPA revision is not 1 or 2";
    if (frame_.markers && !frame_.rejected) return "it asks for MPA markers";
    if (length < overhead) return "its enhanced MPA frame lacks IRD and ORD";
    if (length - overhead > max_connection_data) return "its private data exceeds 248 bytes";
    wanted_ += length;
    return nullptr;
}

void MpaFrameReader::read_enhancement() noexcept {
    FieldReader fields(Bytes(bytes_).subspan(mpa_header_size));
    const uint16_t ird = fields.get<uint16_t>();
    const uint16_t ord = fields.get<uint16_t>();
    frame_.ird = ird & depth_mask;
    frame_.ord = ord & depth_mask;
    frame_.peer_to_peer = (ird & ird_peer_to_peer) != 0;
    frame_.write_rtr = frame_.peer_to_peer && (ord & ord_write_rtr) != 0;
    frame_.read_rtr = frame_.peer_to_peer && (ord & ord_read_rtr) != 0;
}

Bytes MpaFrameReader::private_data() const noexcept {
    const size_t start = mpa_header_size + (frame_.enhanced ? enhancement_size : 0);
    return {bytes_.data() + start, size_ - start};
}

MpaFrame make_request(bool want_crc) noexcept {
    return {.sender = Role::initiator,
            .crc = want_crc,
            .dapple = true,
            .enhanced = true,
            .peer_to_peer = true,
            .write_rtr = true,
            .read_rtr = true,
            .ird = max_reads,
            .ord = max_reads};
}

MpaFrame make_reply(const MpaFrame& request, bool want_crc) noexcept {
    MpaFrame reply{.sender = Role::responder,
                   .revision = request.revision,
                   .crc = want_crc || request.crc,
                   .dapple = request.dapple && request.write_rtr,
                   .enhanced = request.enhanced,
                   .peer_to_peer = request.peer_to_peer};
    // If there is no RTR in common, the reply names the one that we accept, and the initiator may
    // give up.
    reply.read_rtr = request.read_rtr && !request.write_rtr;
    reply.write_rtr = request.peer_to_peer && !reply.read_rtr;
    if (request.ord != MpaFrame::unknown_depth) reply.ird = max_reads;
    if (request.ird != MpaFrame::unknown_depth) {
        reply.ord = std::min<uint16_t>(request.ird, max_reads);
    }
    return reply;
}

std::optional<Cause> reply_error(const MpaFrame& reply) noexcept {
    if (reply.ord != MpaFrame::unknown_depth && reply.ord > max_reads) {
        return Cause::insufficient_ird;
    }
    if (reply.peer_to_peer && !reply.write_rtr && !reply.read_rtr) return Cause::no_matching_rtr;
    return std::nullopt;
}

MpaParams negotiate(Role own, const MpaFrame& request, const MpaFrame& reply) noexcept {
    const uint16_t peer_ird = (own == Role::initiator ? reply : request).ird;
    const bool stated = peer_ird != MpaFrame::unknown_depth;
    const Rtr rtr = reply.write_rtr ? Rtr::write : reply.read_rtr ? Rtr::read : Rtr::none;
    // While siw is busy sending, it answers an empty Read with the buffer of its last message, so
    // it must not be probed. It is recognised by not asking for peer-to-peer mode, or by echoing
    // flags.
    const bool may_be_siw = !request.peer_to_peer || reply.echoes;
    return {.crc = request.crc || reply.crc,
            .dapple = request.dapple && reply.dapple && rtr == Rtr::write,
            .rtr = rtr,
            .reads_out = static_cast<uint8_t>(stated ? std::min<uint16_t>(peer_ird, max_reads) : 1),
            .can_probe = stated && peer_ird != 0 && !may_be_siw};
}

}  // namespace dapple::soft::iwarp
