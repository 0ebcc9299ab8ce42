#include "provider/soft/iwarp/mpa.hpp"

#include <algorithm>
#include <string_view>

namespace dapple::soft::iwarp {
namespace {

constexpr uint8_t flag_markers = 0x80;
constexpr uint8_t flag_crc = 0x40;
constexpr uint8_t flag_rejected = 0x20;
constexpr uint8_t flag_enhanced = 0x10;
// Reserved bits. The answer differs from the question because siw echoes bits it does not know.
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

std::byte* put_greeting(std::byte* out, const Greeting& greeting, Bytes private_data) noexcept {
    FieldWriter fields(out);
    fields.put(key_of(greeting.sender))
        .put<uint8_t>(bit_if(greeting.markers, flag_markers) | bit_if(greeting.crc, flag_crc) |
                      bit_if(greeting.rejected, flag_rejected) |
                      bit_if(greeting.enhanced, flag_enhanced) |
                      bit_if(greeting.dapple, dapple_flag_of(greeting.sender)))
        .put<uint8_t>(greeting.revision)
        .put<uint16_t>(private_data.size() + (greeting.enhanced ? enhancement_size : 0));
    if (greeting.enhanced) {
        fields.put<uint16_t>(greeting.ird | bit_if(greeting.peer_to_peer, ird_peer_to_peer));
        fields.put<uint16_t>(greeting.ord | bit_if(greeting.write_rtr, ord_write_rtr) |
                             bit_if(greeting.read_rtr, ord_read_rtr));
    }
    return fields.put(private_data).end();
}

GreetingReader::State GreetingReader::advance(size_t count) noexcept {
    const bool had_header = size_ >= greeting_header_size;
    size_ += count;
    if (!had_header) {
        // A stranger is known by its first wrong byte.
        const size_t compared = std::min(size_, key_size);
        if (std::memcmp(bytes_.data(), key_of(greeting_.sender).data(), compared) != 0) {
            objection_ = "it does not speak MPA";
        } else if (size_ == greeting_header_size) {
            objection_ = read_header();
        }
    }
    if (objection_ != nullptr) return State::invalid;
    if (size_ < wanted_) return State::incomplete;
    if (greeting_.enhanced) read_enhancement();
    return State::complete;
}

const char* GreetingReader::read_header() noexcept {
    FieldReader fields(Bytes(bytes_).subspan(key_size));
    const uint8_t flags = fields.get<uint8_t>();
    greeting_.revision = fields.get<uint8_t>();
    const uint16_t length = fields.get<uint16_t>();

    greeting_.markers = (flags & flag_markers) != 0;
    greeting_.crc = (flags & flag_crc) != 0;
    greeting_.rejected = greeting_.sender == Role::responder && (flags & flag_rejected) != 0;
    greeting_.enhanced = greeting_.revision == 2 && (flags & flag_enhanced) != 0;
    greeting_.dapple =
        (flags & (flag_dapple_request | flag_dapple_reply)) == dapple_flag_of(greeting_.sender);
    greeting_.echoes = greeting_.sender == Role::responder && (flags & flag_dapple_request) != 0;
    // siw can reject with the request's flags and no data at all.
    if (greeting_.rejected && length < enhancement_size) greeting_.enhanced = false;

    const uint32_t overhead = greeting_.enhanced ? enhancement_size : 0;
    if (greeting_.revision != 1 && greeting_.revision != 2) return "its MPA revision is not 1 or 2";
    if (greeting_.markers && !greeting_.rejected) return "it asks for MPA markers";
    if (length < overhead) return "its enhanced MPA frame lacks IRD and ORD";
    if (length - overhead > max_connection_data) return "its private data exceeds 248 bytes";
    wanted_ += length;
    return nullptr;
}

void GreetingReader::read_enhancement() noexcept {
    FieldReader fields(Bytes(bytes_).subspan(greeting_header_size));
    const uint16_t ird = fields.get<uint16_t>();
    const uint16_t ord = fields.get<uint16_t>();
    greeting_.ird = ird & depth_mask;
    greeting_.ord = ord & depth_mask;
    greeting_.peer_to_peer = (ird & ird_peer_to_peer) != 0;
    greeting_.write_rtr = greeting_.peer_to_peer && (ord & ord_write_rtr) != 0;
    greeting_.read_rtr = greeting_.peer_to_peer && (ord & ord_read_rtr) != 0;
}

Bytes GreetingReader::private_data() const noexcept {
    const size_t start = greeting_header_size + (greeting_.enhanced ? enhancement_size : 0);
    return {bytes_.data() + start, size_ - start};
}

Greeting make_request(bool want_crc) noexcept {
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

Greeting make_reply(const Greeting& request, bool want_crc) noexcept {
    Greeting reply{.sender = Role::responder,
                   .revision = request.revision,
                   .crc = want_crc || request.crc,
                   .dapple = request.dapple && request.write_rtr,
                   .enhanced = request.enhanced,
                   .peer_to_peer = request.peer_to_peer};
    // With no RTR in common, the initiator is told what we would take, and may give up.
    reply.read_rtr = request.read_rtr && !request.write_rtr;
    reply.write_rtr = request.peer_to_peer && !reply.read_rtr;
    if (request.ord != Greeting::unknown_depth) reply.ird = max_reads;
    if (request.ird != Greeting::unknown_depth) {
        reply.ord = std::min<uint16_t>(request.ird, max_reads);
    }
    return reply;
}

std::optional<Cause> objection_to(const Greeting& reply) noexcept {
    if (reply.ord != Greeting::unknown_depth && reply.ord > max_reads) {
        return Cause::insufficient_ird;
    }
    if (reply.peer_to_peer && !reply.write_rtr && !reply.read_rtr) return Cause::no_matching_rtr;
    return std::nullopt;
}

Terms agree(Role own, const Greeting& request, const Greeting& reply) noexcept {
    const uint16_t peer_ird = (own == Role::initiator ? reply : request).ird;
    const bool stated = peer_ird != Greeting::unknown_depth;
    const Rtr rtr = reply.write_rtr ? Rtr::write : reply.read_rtr ? Rtr::read : Rtr::none;
    // siw, if it is busy sending, answers an empty Read with the buffer of its last message. It is
    // known by not asking for peer-to-peer mode, and by echoing flags.
    const bool may_be_siw = !request.peer_to_peer || reply.echoes;
    return {.crc = request.crc || reply.crc,
            .dapple = request.dapple && reply.dapple && rtr == Rtr::write,
            .rtr = rtr,
            .reads_out = static_cast<uint8_t>(stated ? std::min<uint16_t>(peer_ird, max_reads) : 1),
            .can_probe = stated && peer_ird != 0 && !may_be_siw};
}

}  // namespace dapple::soft::iwarp
