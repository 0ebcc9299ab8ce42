// What the two halves of a connection share. All of it is under the endpoint's lock.
#pragma once

#include <array>
#include <optional>

#include "provider/soft/memory/keys.hpp"
#include "provider/soft/sanitizer.hpp"

namespace dapple::soft {

// What requests may use without a credit, each counting its payload and an overhead (guarantee 4).
inline constexpr uint32_t window_size = 16 * 1024;
inline constexpr uint32_t window_overhead = 64;

// For counts that wrap.
constexpr bool is_ahead(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) > 0; }

// A cookie's segments as memory.
class LocalSpans {
public:
    operator Spans() const noexcept { return {spans_.data(), static_cast<size_t>(count_)}; }

private:
    friend struct Context;

    int count_;
    std::array<iovec, max_segments> spans_;
};

// A region that has passed its checks for one purpose. Whoever revokes a key takes the endpoint's
// lock and makes it forget, so nothing else need be checked again.
class KnownRegion {
public:
    bool has_key(uint32_t key) const noexcept { return key == key_; }
    std::byte* find(uint64_t address, uint32_t length) const noexcept {
        const uint64_t offset = address - address_;
        uint64_t end = 0;
        if (__builtin_add_overflow(offset, length, &end) || end > length_) [[unlikely]]
            return nullptr;
        return memory_ + offset;
    }
    void remember(uint32_t key, const Extent& extent) noexcept {
        key_ = key;
        address_ = extent.address;
        length_ = extent.length;
        memory_ = extent.memory;
    }

private:
    uint32_t key_ = 0;
    uint64_t address_ = 0;
    uint64_t length_ = 0;
    std::byte* memory_ = nullptr;
};

// How far one attempt to send got.
enum class Step : uint8_t {
    idle,     // nothing can go until something arrives or is posted
    sent,     // one whole message
    blocked,  // in the middle of one, so nothing else may go
    failed,   // the connection must end
};

struct Context {
    // What a region was last used for: to send from, to receive into, for the result of a read or
    // an atomic, and as the target of the peer's write.
    enum Purpose : uint8_t { source, sink, result, target, purposes };

    // The memory of one segment that is not empty. Null if it fails its checks, or if its key has
    // yet to pass through resolve().
    std::byte* locate(Purpose purpose, const DAT_LMR_TRIPLET& segment, uint32_t access) noexcept {
        KnownRegion& region = known[purpose];
        if (!region.has_key(segment.lmr_context)) [[unlikely]] {
            const KeyTable::Slot* const slot = keys.find_again(segment.lmr_context, user);
            if (slot == nullptr || !slot->extent.allows_local(zone, access)) return nullptr;
            region.remember(segment.lmr_context, slot->extent);
        }
        return region.find(segment.virtual_address, segment.segment_length);
    }

    template <typename Short>
    bool push_short(Short& to, const Frame& message, const std::byte* payload) noexcept {
        if (message.length > short_size) [[unlikely]]
            return false;
        note_departure();
        const Ack present = ack;
        if (!to.push_short(message, payload, present)) [[unlikely]]
            return false;
        told = present;
        unflushed = true;
        return true;
    }

    [[nodiscard]] bool resolve(const Cookie& cookie, const Zone& in_zone, uint32_t access,
                               LocalSpans& out) const noexcept {
        out.count_ = keys.resolve(cookie.kept(), in_zone, access, user, out.spans_.data());
        return out.count_ >= 0;
    }

    bool push(const Frame& message, Spans payload, uint32_t& offset) noexcept {
        note_departure();
        const uint32_t before = offset;
        const bool whole = link->push(message, payload, offset, ack);
        if (whole || offset != before) told = ack;
        unflushed = true;
        bytes_moved += offset - before;
        return whole;
    }

    void count(TrafficCounter counter) const noexcept { endpoint.counters.add(counter); }

    ChannelOwner& endpoint;
    KeyTable& keys;
    KeyUser& user;
    const Zone& zone;
    uint64_t serial;  // unique in its IA, and not 0

    Link* link = nullptr;
    LinkTraits traits{};
    EventQueue* held = nullptr;  // the EVD whose consumer is doing this work
    Ack ack{};
    Ack told{};  // what the peer has been sent of it
    bool unflushed = false;
    uint64_t bytes_moved = 0;
    std::array<KnownRegion, purposes> known{};
};

}  // namespace dapple::soft
