#include "provider/openib_common/message.hpp"

#include <algorithm>
#include <cstring>

#include "provider/core/sys/wire_fields.hpp"

namespace dapple::verbs::cm {
namespace {

constexpr uint16_t oldest_version = 6;
constexpr uint32_t max_qpn = (1U << 24) - 1;
constexpr size_t size_offset = 16;

template <typename Array>
Array get_array(FieldReader& in) noexcept {
    Array array;
    std::ranges::copy(in.take(array.size()), array.begin());
    return array;
}

// The version and the operation are enough to tell most other protocols from this one.
constexpr size_t preamble_size = 4;
bool has_valid_preamble(Bytes bytes) noexcept {
    FieldReader in(bytes);
    const auto version = in.get<uint16_t>();
    const Op op{in.get<uint16_t>()};
    return version >= oldest_version && op >= Op::request && op <= Op::disconnect_reply;
}

size_t stated_data_size(Bytes header) noexcept {
    return FieldReader(header.subspan(size_offset)).get<uint16_t>();
}

std::optional<Message> decode_header(Bytes header) noexcept {
    if (!has_valid_preamble(header)) return std::nullopt;
    FieldReader in(header);
    Message message;
    message.version = in.get<uint16_t>();
    message.op = Op{in.get<uint16_t>()};
    message.source_port = in.get<uint16_t>();
    message.destination_port = in.get<uint16_t>();
    message.source_qpn = in.get<uint32_t>();
    message.destination_qpn = in.get<uint32_t>();
    in.take(4);  // the size of the private data, and two unused bytes
    message.source_id = in.get<uint32_t>();
    message.destination_id = in.get<uint32_t>();
    const auto reads_in = in.get<uint8_t>();
    in.take(2);  // the ports' high bits, which no receiver compares
    message.resends = in.get<uint8_t>();
    const auto mtu = in.get<uint8_t>();
    in.take(3);
    message.source = QpAddress::from(get_array<Block>(in));
    message.destination = get_array<Block>(in);
    if (message.version >= 7) message.reads_in = reads_in;
    if (message.version >= 9) message.mtu = mtu;

    const auto offered = get_array<Gid>(in);
    const auto answered = get_array<Gid>(in);
    const Gid& routed = message.op == Op::request ? offered : answered;
    if (routed != Gid{}) message.routed_gid = routed;
    message.presence = in.get<uint64_t>();
    message.type_of_service = in.get<uint8_t>();

    const QpAddress& source = message.source;
    const bool names_a_queue_pair =
        (source.type == QpType::rc || source.type == QpType::ud) && source.qpn <= max_qpn;
    if (message.op <= Op::reply && !names_a_queue_pair) return std::nullopt;
    return message;
}

}  // namespace

Gid gid_of(const Address& address) noexcept {
    Gid gid{};
    if (address.family() == AF_INET6) {
        const auto* const v6 = reinterpret_cast<const sockaddr_in6*>(address.get());
        std::memcpy(gid.data(), &v6->sin6_addr, gid.size());
    } else {
        const auto* const v4 = reinterpret_cast<const sockaddr_in*>(address.get());
        FieldWriter(&gid[10]).put(uint16_t{0xffff}).put(uint32_t{ntohl(v4->sin_addr.s_addr)});
    }
    return gid;
}

QpAddress QpAddress::from(const Block& block) noexcept {
    FieldReader in(Bytes(block).subspan(sizeof(sa_family_t)));
    return {.lid = in.get<uint16_t>(),
            .qpn = in.get<uint32_t>(),
            .gid = get_array<Gid>(in),
            .type = static_cast<QpType>(block.back())};
}

Block QpAddress::block(sa_family_t family) const noexcept {
    Block block{};
    std::memcpy(block.data(), &family, sizeof family);
    FieldWriter(&block[sizeof family]).put(lid).put(qpn).put(gid);
    block.back() = static_cast<std::byte>(type);
    return block;
}

std::optional<QpAddress> QpAddress::from(const Address& address) noexcept {
    if (address.family() != AF_INET6) return std::nullopt;
    Block block;
    std::memcpy(block.data(), address.get(), block.size());
    const QpAddress result = from(block);
    return result.qpn != 0 ? std::optional(result) : std::nullopt;
}

Address QpAddress::ia_address() const noexcept {
    Address address;
    std::memcpy(address.get(), block(AF_INET6).data(), sizeof(Block));
    return address;
}

Block socket_block(const Address& address) noexcept {
    Block block{};
    if (address.family() == AF_INET) std::memcpy(block.data(), address.get(), address.size());
    return block;
}

std::optional<Address> socket_address(const Block& block) noexcept {
    sockaddr_in v4{};
    std::memcpy(&v4, block.data(), sizeof v4);
    if (v4.sin_family != AF_INET) return std::nullopt;
    return Address::from(reinterpret_cast<const sockaddr*>(&v4));
}

PrivateData::PrivateData(Bytes bytes) noexcept
    : size_(static_cast<uint8_t>(std::min(bytes.size(), capacity))) {
    std::ranges::copy(bytes.first(size_), bytes_.begin());
}

Bytes Message::encode(Buffer& buffer, size_t padding) const noexcept {
    buffer = {};
    FieldWriter out(buffer);
    out.put(current_version).put(static_cast<uint16_t>(op));
    out.put(source_port).put(destination_port).put(source_qpn).put(destination_qpn);
    out.put(static_cast<uint16_t>(data.bytes().size())).put(uint16_t{0});
    out.put(source_id).put(destination_id);
    out.put(reads_in).put(uint16_t{0}).put(resends);
    out.put(mtu).put(uint8_t{0}).put(uint16_t{0});
    out.put(source.block()).put(destination);

    // An answer has a field of its own, so a peer that copies the request does not seem to agree.
    const Gid none{};
    const Gid routed = routed_gid.value_or(none);
    out.put(op == Op::request ? routed : none).put(op == Op::request ? none : routed);
    out.put(presence).put(type_of_service);
    return {buffer.data(), FieldWriter(&buffer[header_size + padding]).put(data.bytes()).end()};
}

std::optional<Message> decode_datagram(Bytes datagram) noexcept {
    if (datagram.size() < Message::header_size) return std::nullopt;
    std::optional<Message> message = decode_header(datagram);
    // In a message without data, uDAPL leaves the size that its request had.
    const Bytes rest = datagram.subspan(Message::header_size);
    const size_t size = std::min(stated_data_size(datagram), rest.size());
    if (message) message->data = PrivateData(rest.first(size));
    return message;
}

StreamInput decode_stream(Bytes received) noexcept {
    using enum StreamInput::State;
    if (received.size() >= preamble_size && !has_valid_preamble(received)) return {malformed};
    if (received.size() < Message::header_size) return {incomplete};
    std::optional<Message> message = decode_header(received);
    const size_t size = stated_data_size(received);
    if (!message || size > PrivateData::capacity) return {malformed};

    // uDAPL's second attempt to connect has the old padding and the current version. Nothing may
    // follow a request, and uDAPL sends one in a single write, so the length shows the padding.
    const Bytes rest = received.subspan(Message::header_size);
    const bool padded = message->op == Op::request && rest.size() == Message::old_padding + size;
    const size_t padding = padded ? Message::old_padding : message->padding_on_stream();
    if (rest.size() < padding + size) return {incomplete};
    message->data = PrivateData(rest.subspan(padding, size));
    return {complete, *message};
}

}  // namespace dapple::verbs::cm
