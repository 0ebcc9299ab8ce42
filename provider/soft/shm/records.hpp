// How frames become records and back. These are inline, so that the fast path and the general one
// are instances of the same code.
#pragma once

#include "provider/soft/shm/shm_link.hpp"

namespace dapple::soft::shm {

// ---- Output

constexpr uint8_t flags_of(const Frame& message, uint32_t offset, uint32_t size) {
    const bool last = !message.has_payload() || offset + size == message.length;
    return (offset == 0 ? flag::first : 0) | (last ? flag::last : 0) |
           (message.solicited ? flag::solicited : 0) |
           (message.invalidates ? flag::invalidates : 0) |
           (message.with_immediate ? flag::with_immediate : 0);
}

inline void ShmLink::wake_if_asked(uint32_t reason) noexcept {
    if (peer_has(reason)) [[unlikely]]
        wake_if_first(reason);
}

// Ends the record in the writer's slot. Its stores should come close together, as a reader that is
// waiting takes the cache line away between them.
inline void ShmLink::publish(Slot& slot, uint8_t kind, uint8_t flags, Ack ack) noexcept {
    slot.consumed = reader_.consumed();
    slot.ack = ack;
    slot.kind = kind;
    slot.flags = flags;
    writer_.publish(slot);
}

inline void ShmLink::publish(Slot& slot, const Frame& message, uint32_t offset, uint32_t size,
                             uint8_t flags, Ack ack) noexcept {
    slot.length = size;
    if (message.type != FrameType::send || message.invalidates) {
        slot.key = message.key;
        slot.immediate = message.immediate;
        slot.address = message.address + offset;
    }
    publish(slot, static_cast<uint8_t>(message.type), flags | flags_of(message, offset, size), ack);
    pushed_since_receive_ = true;
}

// Pushes `size` bytes of a message as one record, or nothing.
template <typename Local>
Link::Pushed ShmLink::push_fragment(const Frame& message, const Local& payload, uint32_t offset,
                                    uint32_t size, Ack ack) noexcept {
    const bool in_bulk = message.has_payload() && size > inline_capacity;
    if (!writer_.has_room(in_bulk ? size : 0)) [[unlikely]] {
        room_wanted_ = in_bulk ? size : 0;
        return Pushed::partly;
    }
    const uint8_t pace = size <= short_size && writer_.is_streaming() ? flag::streaming : 0;
    Slot& slot = writer_.slot();
    if (in_bulk) {
        const uint64_t position = writer_.claim_bulk(size);
        if (!gather(writer_.bulk() + position, payload, offset, size)) return Pushed::bad_memory;
        const PayloadReference reference{position, {}, message.length - offset - size};
        std::memcpy(slot.body.data(), &reference, sizeof reference);
    } else if (message.has_payload()) {
        if (!gather(slot.body.data(), payload, offset, size)) return Pushed::bad_memory;
    } else {
        const std::array operands{message.operand, message.swap};
        std::memcpy(slot.body.data(), operands.data(), sizeof operands);
    }
    publish(slot, message, offset, size, pace, ack);
    // Without a fence this may miss a peer that is just arming. flush() has the fence.
    wake_if_asked(wake::for_input);
    return Pushed::wholly;
}

inline Link::Pushed ShmLink::push(const Frame& message, Contiguous payload, uint32_t& /*offset*/,
                                  Ack ack) noexcept {
    if (message.length > short_size) [[unlikely]]
        return Pushed::partly;
    return push_fragment(message, payload, 0, message.length, ack);
}

// ---- Direct access

inline Link::Reach ShmLink::reach(const Frame& request, uint32_t credit) noexcept {
    if (request.type == FrameType::send) {
        const bool fills = peer_has(wake::polls_for_receives) && !request.invalidates &&
                           direct_.select_receive(credit, request.length) && writer_.has_room(0);
        return fills ? Reach::by_copy : Reach::none;
    }
    if (request.with_immediate ||
        !(direct_.select(request.key) ||
          (direct_.awaits_file() && select_after_files(request.key))) ||
        !direct_.allows(request)) {
        return Reach::none;
    }
    if (direct_.is_mapped()) return Reach::mapped;
    // A polling peer takes a request from the ring far sooner than the kernel can copy it.
    return !peer_is_polling() && direct_.can_copy(request) ? Reach::by_copy : Reach::none;
}

template <typename Local>
Link::Placed ShmLink::place(const Frame& request, const Local& local, uint32_t& offset,
                            Ack ack) noexcept {
    if (request.type != FrameType::send) return direct_.place(request, local, offset);
    return with_sgl(local, request.length,
                    [&](const Sgl& payload) { return place_send(request, payload, ack); });
}

inline bool ShmLink::await_reply() noexcept {
    constexpr int looks = 64;
    writer_.expect_payload();
    for (int look = 0; look < looks; ++look) {
        if (has_input()) return read_once(reader_.peek()->consumed) == writer_.written();
        cpu_relax();
    }
    return false;
}

// ---- Input

inline Frame decode(const Slot& slot, FrameType type, uint8_t flags, uint32_t length) noexcept {
    Frame frame{.type = type,
                .last = (flags & flag::last) != 0,
                .solicited = (flags & flag::solicited) != 0,
                .invalidates = (flags & flag::invalidates) != 0,
                .with_immediate = type == FrameType::write && (flags & flag::with_immediate) != 0,
                .length = length};
    if (type != FrameType::send || frame.invalidates) {
        frame.key = read_once(slot.key);
        frame.immediate = read_once(slot.immediate);
        frame.address = read_once(slot.address);
    }
    return frame;
}

// Only these can have been retracted.
constexpr bool needs_claim(const Frame& frame) {
    return frame.type == FrameType::read ||
           (frame.type == FrameType::write && !frame.with_immediate);
}

inline void ShmLink::consume(uint32_t payload_size) noexcept {
    if (reader_.consume(payload_size)) [[unlikely]]
        wake_if_asked(wake::for_room);
}

template <typename Sink>
ShmLink::Delivered ShmLink::deliver_payload(const Slot& slot, const Frame& frame,
                                            Sink& sink) noexcept {
    const std::byte* const payload = reader_.payload(slot, frame.length);
    if (payload == nullptr) [[unlikely]] {
        reject_record();
        return Delivered::closed;
    }
    const bool retracted = needs_claim(frame) && !reader_.claim();
    if (!retracted && !sink.on_frame(frame, 0, {payload, frame.length})) [[unlikely]]
        return Delivered::closed;
    consume(frame.length);
    return Delivered::yes;
}

// Takes what every record carries, and then the record itself if it is a status or a whole, short
// Send or Write. The type and flags of those are constants, so their sink's code folds.
template <typename Sink>
ShmLink::Delivered ShmLink::deliver_short(const Slot& slot, Sink& sink) noexcept {
    const uint8_t flags = read_once(slot.flags);
    last_flags_ = flags;
    if ((flags & flag::streaming) != 0) reader_.keep_distance(slot);
    writer_.note_consumed(read_once(slot.consumed));
    const Ack ack = read_once(slot.ack);
    if (ack != peer_ack_ && !sink.on_ack(peer_ack_ = ack)) [[unlikely]]
        return Delivered::closed;

    const uint8_t kind = read_once(slot.kind);
    const uint32_t length = read_once(slot.length);
    constexpr uint8_t whole = flag::first | flag::last;
    constexpr uint8_t options = flag::solicited | flag::with_immediate | flag::streaming;
    if ((flags & ~options) == whole && length <= short_size) [[likely]] {
        const uint8_t known = whole | (flags & options);
        if ((flags & flag::streaming) == 0 && length <= inline_capacity) writer_.expect_record();
        if (kind == static_cast<uint8_t>(FrameType::send)) {
            return deliver_payload(slot, decode(slot, FrameType::send, known, length), sink);
        }
        if (kind == static_cast<uint8_t>(FrameType::write)) {
            return deliver_payload(slot, decode(slot, FrameType::write, known, length), sink);
        }
    }
    if (kind != status_kind) return Delivered::not_short;
    if (!sink.on_control({length, (flags & flag::closing) != 0, (flags & flag::drained) != 0})) {
        return Delivered::closed;
    }
    consume(0);
    return Delivered::yes;
}

template <typename Sink>
bool ShmLink::receive_short(Sink& sink) noexcept {
    bool any = false;
    do {
        const Slot* const slot = reader_.peek();
        const Delivered delivered =
            slot != nullptr ? deliver_short(*slot, sink) : Delivered::not_short;
        if (delivered != Delivered::yes) return any && delivered != Delivered::closed;
        any = true;
    } while (reader_.is_in_batch() && sink.wants_input());
    return true;
}

}  // namespace dapple::soft::shm
