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

inline constexpr uint32_t protocol_version = 2;

inline constexpr uint32_t slot_count = 128;
inline constexpr uint32_t inline_capacity = 24;
inline constexpr uint32_t bulk_size = 1 << 20;
// An IA with more peers than this uses only so much of each bulk area. Two ends that are both busy
// then make less than 256 KiB resident.
inline constexpr uint32_t few_peers = 8;
inline constexpr uint32_t narrow_bulk_size = 112 * 1024;
inline constexpr uint32_t grant_count = 16;
inline constexpr uint32_t receive_grant_count = 8;

// Processors fetch cache lines in pairs, so what the two ends write is kept this far apart.
inline constexpr size_t separation = 2 * cache_line;

// A record's kind is a FrameType, or this.
inline constexpr uint8_t status_kind = 0x80;

namespace flag {
inline constexpr uint8_t first = 0x01;
inline constexpr uint8_t last = 0x02;
inline constexpr uint8_t solicited = 0x04;
inline constexpr uint8_t invalidates = 0x08;
inline constexpr uint8_t with_immediate = 0x10;
inline constexpr uint8_t placed = 0x20;     // a Send whose payload is already in its receive
inline constexpr uint8_t split = 0x40;      // its payload is offered for a split copy
inline constexpr uint8_t streaming = 0x80;  // its writer is far ahead of what it knows to be read

// These are for a status.
inline constexpr uint8_t closing = 0x01;
inline constexpr uint8_t drained = 0x02;
}  // namespace flag

// The body of a record whose payload is not in its slot.
struct PayloadReference {
    uint64_t position;  // an offset in the bulk area, or for a split copy the sender's address
    std::array<std::byte, tail_size> tail;  // of a split copy, which neither end's share covers
    uint32_t remaining;                     // as in Frame
};

// Holds one record: a fragment or a status. It is one cache line, so that a small message moves
// between cores in a single transfer.
struct alignas(cache_line) Slot {
    // sequence_of() the record's index. It is stored last, and a reader watches nothing else.
    std::atomic<uint32_t> sequence;
    uint32_t consumed;  // the index that its writer has reached in the opposite ring
    Ack ack;
    uint32_t length;  // for a status, the credits wanted
    uint8_t kind;
    uint8_t flags;
    uint16_t reserved;  // nobody reads it, so the writer may store to it at any time
    // A plain Send leaves these three as they were.
    uint32_t key;
    uint32_t immediate;
    uint64_t address;
    // A payload that fits, a PayloadReference, or an atomic's operands.
    alignas(uint64_t) std::array<std::byte, inline_capacity> body;
};
static_assert(sizeof(Slot) == cache_line && sizeof(PayloadReference) <= inline_capacity);

// Indexes start at first_count. The offset keeps zeroed memory from looking like the first lap.
constexpr uint32_t sequence_of(uint32_t index) { return index + 0x4000'0000; }

// Reads a field that the peer can write, which the compiler must not fetch again after its check.
template <typename T>
T read_once(const T& field) noexcept {
    T value;
    __atomic_load(&field, &value, __ATOMIC_RELAXED);
    return value;
}

// The bits of Side::wake_state.
namespace wake {
inline constexpr uint32_t for_input = 0x1;
inline constexpr uint32_t for_room = 0x2;
inline constexpr uint32_t polling = 0x4;             // Interest::Watcher::poller
inline constexpr uint32_t polls_for_receives = 0x8;  // as in Interest
}  // namespace wake

// Names one grant of one connection: its key, and above that a serial number that never recurs.
// An access in progress is marked with the tag of its grant, or with a receive's key, and these
// bits.
namespace tag {
inline constexpr uint64_t mapped = uint64_t{1} << 32;     // by loads and stores, not by the kernel
inline constexpr uint64_t unguarded = uint64_t{1} << 33;  // mapped, without restartable sequences
inline constexpr uint64_t split = uint64_t{1} << 34;      // a share of a split copy
inline constexpr int serial_shift = 35;

constexpr uint32_t key_of(uint64_t value) { return static_cast<uint32_t>(value); }
}  // namespace tag

// The fields of these two are valid while their tag stands. It is zero while they are written.
struct PublishedGrant {
    std::atomic<uint64_t> tag;
    std::atomic<uint64_t> address;
    std::atomic<uint64_t> length;
    std::atomic<uint64_t> memory;  // in the granter's address space
    std::atomic<uint32_t> privileges;
    std::atomic<uint32_t> mappable;  // its file has been sent over the socket
};
struct PublishedReceive {
    std::atomic<uint64_t> tag;  // its key, and above that its credit
    std::atomic<uint64_t> memory;
    std::atomic<uint32_t> length;
};

// The state of a split copy (split_copy.hpp).
struct Split {
    std::atomic<uint64_t> stage;
    // The sender's share, in the receiver's address space. It is written before the offer is taken.
    std::atomic<uint64_t> share_at;
    std::atomic<uint32_t> share_size;
};

// What one end publishes.
struct Side {
    // Its owner sets the bits. The peer clears a `for_` bit when it sends the wake-up, and
    // `polling` when it gives up on the owner's polls.
    alignas(separation) std::atomic<uint32_t> wake_state{0};
    std::atomic<uint32_t> waiting{0};  // as in Link::set_waiting()
    std::atomic<uint32_t> blocked{0};  // as in Link::set_blocked()
    std::atomic<uint64_t> polling_thread{0};

    // Its progress as a reader. The peer looks here only when it has run out of room or patience,
    // so the line normally stays in the owner's cache.
    alignas(separation) std::atomic<uint32_t> consumed{first_count};
    std::atomic<uint32_t> in_long_copy{0};
    std::atomic<Ack> ack{Ack{}};
    std::atomic<uint64_t> claim{first_count};  // see RingReader::claim()

    // `closing` comes before the last look at the ring, and `terminated` after the other fields.
    alignas(separation) std::atomic<uint32_t> closing{0};
    std::atomic<uint32_t> terminated{0};
    std::atomic<uint32_t> fault{0};
    // The kernel copies `zero` to the peer's `access` at the end of a split copy. The two addresses
    // are in this end's address space.
    std::atomic<uint64_t> zero{0};
    std::atomic<uint64_t> zero_at{0};
    std::atomic<uint64_t> peers_access_at{0};

    // Its direct access to the peer's memory. The kernel reads `target` from here, so that the peer
    // can cancel a copy that has not begun.
    alignas(separation) std::atomic<uint64_t> access{0};
    std::array<iovec, 2> target{};
    std::atomic<uint32_t> long_accesses{first_count};
    // A peer that polls while it is armed watches this count.
    alignas(separation) std::atomic<uint32_t> kernel_copies{0};

    alignas(separation) Split split{};  // of what it sends

    // What the peer may do to its memory.
    alignas(separation) std::atomic<uint32_t> grants_used{0};  // no grant lies beyond
    std::array<PublishedGrant, grant_count> grants{};
    alignas(separation) std::array<PublishedReceive, receive_grant_count> receives{};
};

// Index 0 is the connecting end's. A page becomes resident only when it is first used.
struct Segment {
    std::array<Side, 2> sides;
    alignas(4096) std::array<std::array<Slot, slot_count>, 2> slots;
    alignas(4096) std::array<std::array<std::byte, bulk_size>, 2> bulk;
};

// Prepares zeroed memory of the size of a Segment.
inline void initialise_segment(std::byte* memory) noexcept { new (memory) std::array<Side, 2>; }

static_assert(sizeof(Segment::sides) <= 4096 && std::atomic<Ack>::is_always_lock_free);

}  // namespace dapple::soft::shm
