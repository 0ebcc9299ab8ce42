// The link's part in the express path. Inline, to be compiled into the provider's calls.
#pragma once

#include "provider/soft/shm/shm_link.hpp"

namespace dapple::soft::shm {

constexpr uint8_t flags_of(const Frame& message, bool last) {
    return (last ? flag::last : 0) | (message.solicited ? flag::solicited : 0) |
           (message.invalidates ? flag::invalidates : 0) |
           (message.with_immediate ? flag::with_immediate : 0);
}

inline void ShmLink::wake_if_asked(uint32_t reason, std::memory_order order) noexcept {
    if ((peers_.attention.load(order) & reason) != 0) [[unlikely]]
        wake(reason);
}

// Ends the record in the writer's slot. Its stores should come close together, as a reader that
// is waiting takes the line away between them.
inline void ShmLink::publish(Slot& slot, uint8_t kind, uint8_t flags, Ack ack) noexcept {
    slot.consumed = reader_.consumed();
    slot.ack = ack;
    slot.kind = kind;
    slot.flags = flags;
    writer_.publish(slot);
}

inline void ShmLink::publish(Slot& slot, const Frame& message, uint32_t offset, uint32_t length,
                             uint8_t flags, Ack ack) noexcept {
    slot.length = length;
    if (message.type != FrameType::send || message.invalidates) {
        slot.key = message.key;
        slot.immediate = message.immediate;
        slot.address = message.address + offset;
    }
    publish(slot, static_cast<uint8_t>(message.type), flags, ack);
    spoke_ = true;
    // Without a fence this may miss a peer that is just falling asleep; flush() does not.
    wake_if_asked(attention::wake_for_input, std::memory_order_relaxed);
}

inline bool ShmLink::push_short(const Frame& message, const std::byte* payload, Ack ack) noexcept {
    const uint32_t length = message.length;
    if (!writer_.has_room(length > inline_capacity ? length : 0)) [[unlikely]]
        return false;
    const uint8_t flags = flags_of(message, true) | (writer_.is_streaming() ? flag::streaming : 0);
    Slot& slot = writer_.slot();
    if (length <= inline_capacity) [[likely]] {
        copy_small(slot.body.data(), payload, length);
    } else {
        const uint64_t offset = writer_.claim_bulk(length);
        copy_bytes(writer_.bulk() + offset, payload, length);
        std::memcpy(slot.body.data(), &offset, sizeof offset);
    }
    publish(slot, message, 0, length, flags, ack);
    return true;
}

inline bool ShmLink::place_short(const Frame& request, std::byte* local) noexcept {
    return placer_.place_short(request, local, *peer_);
}

inline Link::Reach ShmLink::reach(const Frame& request) const noexcept {
    return placer_.has_grants() ? placer_.reach(request, *peer_, may_copy_) : Reach::none;
}

inline void ShmLink::consume(uint32_t payload_size) noexcept {
    if (reader_.consume(payload_size)) [[unlikely]]
        wake_if_asked(attention::wake_for_room, std::memory_order_seq_cst);
}

template <typename OnFlow, typename OnFrame>
bool ShmLink::receive_short(OnFlow&& on_ack, OnFrame&& on_frame) noexcept {
    bool any = false;
    do {
        const Slot* const slot = reader_.peek();
        if (slot == nullptr || !deliver_short(*slot, on_ack, on_frame)) break;
        any = true;
    } while (reader_.is_in_batch());
    return any;
}

template <typename OnFlow, typename OnFrame>
bool ShmLink::deliver_short(const Slot& slot, OnFlow& on_ack, OnFrame& on_frame) noexcept {
    const uint8_t flags = read_once(slot.flags);
    if ((flags & flag::streaming) != 0) reader_.keep_distance();
    writer_.note_consumed(read_once(slot.consumed));
    const Ack ack = read_once(slot.ack);
    if (ack != peer_ack_ && !on_ack(peer_ack_ = ack)) [[unlikely]]
        return false;

    const uint32_t length = read_once(slot.length);
    if ((flags & (flag::last | flag::invalidates | flag::split)) != flag::last ||
        length > short_size) [[unlikely]]
        return false;
    const std::byte* const payload = reader_.payload(slot, length);
    if (payload == nullptr) [[unlikely]]
        return false;
    const auto type = static_cast<FrameType>(read_once(slot.kind));
    const bool solicited = (flags & flag::solicited) != 0;
    const bool taken =
        type == FrameType::send
            ? on_frame({.type = FrameType::send, .solicited = solicited, .length = length},
                       {payload, length})
            : type == FrameType::write &&
                  on_frame({.type = FrameType::write,
                            .solicited = solicited,
                            .with_immediate = (flags & flag::with_immediate) != 0,
                            .length = length,
                            .key = read_once(slot.key),
                            .immediate = read_once(slot.immediate),
                            .address = read_once(slot.address)},
                           {payload, length});
    if (!taken) [[unlikely]]
        return false;
    consume(length);
    if ((flags & flag::streaming) == 0 && length <= inline_capacity) writer_.expect_record();
    return true;
}

inline bool Placer::place_short(const Frame& request, std::byte* local, const Peer& peer) noexcept {
    const uint64_t offset = request.address - recent_.address;
    if (request.key != recent_.key || offset >= recent_.length ||
        request.length > std::min<uint64_t>(recent_.length - offset, quantum)) {
        return false;
    }
    std::byte* const remote = recent_.memory + offset;
    // The line that the target watches can be on its way during the rest. This touches nothing.
    if (request.type == FrameType::write) prefetch_for_write(remote + request.length - 1);
    if ((recent_.privileges & privilege_for(request)) == 0 || !peer.is_surely_alive()) return false;
    if (is_atomic(request) && reinterpret_cast<uintptr_t>(remote) % sizeof(uint64_t) != 0)
        return false;

    own_.access = request.key | mapped_access;
    const bool granted = *recent_.granted_key == request.key;
    if (granted && request.type == FrameType::write) {
        copy_direct_final(remote, local, request.length);
    } else if (granted && request.type == FrameType::read) {
        copy_direct_final(local, remote, request.length);
    } else if (granted) {
        const uint64_t old = apply_atomic(request, remote);
        store_tail(local, reinterpret_cast<const std::byte*>(&old), sizeof old);
    }
    own_.access.store(0, std::memory_order_release);
    return granted;
}

}  // namespace dapple::soft::shm
