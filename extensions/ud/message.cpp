#include "extensions/ud/message.hpp"

#include "provider/core/sys/wire_fields.hpp"

namespace dapple::ib::ud {

Bytes Message::encode(Buffer& buffer) const noexcept {
    FieldWriter out(buffer);
    out.put(version).put(static_cast<uint8_t>(kind));
    out.put(static_cast<uint16_t>(private_data.size()));
    out.put(mailbox.number).put(mailbox.key).put(id.origin).put(id.sequence).put(floor);
    return out.put(private_data).written();
}

std::optional<Message> Message::decode(Bytes bytes) noexcept {
    FieldReader in(bytes);
    if (bytes.size() < header_size || in.get<uint8_t>() != version) return std::nullopt;
    Message message{static_cast<Kind>(in.get<uint8_t>())};
    const size_t size = in.get<uint16_t>();
    message.mailbox = {in.get<uint32_t>(), in.get<uint32_t>()};
    message.id = {in.get<uint64_t>(), in.get<uint64_t>()};
    message.floor = in.get<uint64_t>();
    if (message.kind < Kind::request || message.kind > Kind::refuse ||
        size > std::min(in.rest().size(), max_data) ||
        (message.kind == Kind::request && message.floor > message.id.sequence)) {
        return std::nullopt;
    }
    message.private_data = in.take(size);
    return message;
}

void Message::send(Route& route) const noexcept {
    Buffer buffer;
    route.send(encode(buffer));
}

}  // namespace dapple::ib::ud
