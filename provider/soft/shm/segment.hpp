// The memory that the two ends of a connection share. Both run the same version of this layout,
// which the handshake checks.
//
// The peer is trusted not to be malicious, but not to be free of faults: whatever it can write is
// read once, and then validated. Only addresses in its own memory are taken on trust.
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "provider/soft/link.hpp"

namespace dapple::soft::shm {

inline constexpr uint32_t protocol_version = 1;

inline constexpr uint32_t slot_count = 128;
inline constexpr uint32_t inline_capacity = 24;
inline constexpr uint32_t bulk_size = 1 << 20;
inline constexpr uint32_t grant_count = 16;

// Processors fetch lines in pairs, so what the two ends write is kept this far apart.
inline constexpr size_t separation = 2 * cache_line;

// A FrameType, or this.
inline constexpr uint8_t status_kind = 0x80;

namespace flag {
inline constexpr uint8_t last = 0x01;
inline constexpr uint8_t solicited = 0x02;
inline constexpr uint8_t invalidates = 0x04;
inline constexpr uint8_t with_immediate = 0x08;
inline constexpr uint8_t closing = 0x10;  // status only, as is the next
inline constexpr uint8_t drained = 0x20;
inline constexpr uint8_t streaming = 0x40;  // its writer is far ahead of what it knows to be read
inline constexpr uint8_t split = 0x80;      // its body is a SplitNotice
}  // namespace flag

// One fragment or status. It is one cache line, so that a small message moves between cores in a
// single transfer.
struct alignas(cache_line) Slot {
    // The slot's number in the stream, from 1. Stored last; a reader watches nothing else.
    std::atomic<uint32_t> sequence;
    uint32_t consumed;  // slots that its writer has read of the opposite ring
    Ack ack;
    uint32_t length;  // for a status, the credits wanted
    uint8_t kind;
    uint8_t flags;
    uint16_t reserved;
    // A plain Send leaves these three as they were.
    uint32_t key;
    uint32_t immediate;
    uint64_t address;
    // A payload that fits; else its offset in the bulk area; or an atomic's operands.
    alignas(uint64_t) std::array<std::byte, inline_capacity> body;
};
static_assert(sizeof(Slot) == cache_line);

// A payload that is still in the sender's memory (splitter.hpp).
struct SplitNotice {
    uint64_t source;
    std::array<std::byte, tail_size> tail;  // which neither end's copy covers
};
static_assert(sizeof(SplitNotice) <= inline_capacity);

// For a field that the peer can write, which the compiler must not fetch again after its check.
template <typename T>
T read_once(const T& field) noexcept {
    T value;
    __atomic_load(&field, &value, __ATOMIC_RELAXED);
    return value;
}

namespace attention {
inline constexpr uint32_t wake_for_input = 0x1;
inline constexpr uint32_t wake_for_room = 0x2;
inline constexpr uint32_t polling = 0x4;
}  // namespace attention

// The terms of a grant, valid while its key stands.
struct Terms {
    std::atomic<uint64_t> address;
    std::atomic<uint64_t> length;
    std::atomic<uint64_t> memory;  // where it is in the granter's address space
    std::atomic<uint32_t> privileges;
    std::atomic<uint32_t> mappable;  // its file has been sent over the socket
};

// An access in progress: the key, with this bit if it is to mapped memory.
inline constexpr uint64_t mapped_access = uint64_t{1} << 32;
// Or this, for a share of a split copy.
inline constexpr uint64_t split_access = uint64_t{1} << 33;

// Where the two ends of a split copy meet.
struct Split {
    std::atomic<uint64_t> stage;
    // The sender's share, in the receiver's address space. Written before the offer is taken.
    std::atomic<uint64_t> share_at;
    std::atomic<uint32_t> share_size;
};

// What one end publishes.
struct Side {
    // Its owner sets the bits. The peer clears a wake bit when it sends the wake-up.
    alignas(separation) std::atomic<uint32_t> attention;

    alignas(separation) std::atomic<uint32_t> consumed;

    // Written before the socket is closed, and `said` last.
    alignas(separation) std::atomic<uint32_t> farewell_said;
    std::atomic<uint32_t> farewell_fault;
    std::atomic<uint32_t> farewell_executed;
    std::atomic<uint32_t> farewell_credits;

    // Its direct access to the peer's memory. The kernel reads `target` from here, so that the peer
    // can cancel a copy that has not begun.
    alignas(separation) std::atomic<uint64_t> access;
    std::array<iovec, 2> target;
    std::atomic<uint32_t> placements;  // counts the accesses of queued requests

    alignas(separation) Split split;  // of what it sends

    // For the kernel to clear the peer's `access` with, at the end of a split copy. Constant; the
    // addresses are in this end's address space.
    alignas(separation) std::atomic<uint64_t> zero;
    std::atomic<uint64_t> zero_at;
    std::atomic<uint64_t> peers_access_at;

    // What the peer may do to its memory.
    alignas(separation) std::array<std::atomic<uint32_t>, grant_count> granted_keys;
    std::atomic<uint32_t> grants_used;  // no key lies beyond
    std::array<Terms, grant_count> terms;
};

// Index 0 is the connecting end's. A page becomes resident only when it is first used.
struct Segment {
    std::array<Side, 2> sides;
    alignas(4096) std::array<std::array<Slot, slot_count>, 2> slots;
    alignas(4096) std::array<std::array<std::byte, bulk_size>, 2> bulk;
};

static_assert(std::atomic<uint64_t>::is_always_lock_free);

}  // namespace dapple::soft::shm
