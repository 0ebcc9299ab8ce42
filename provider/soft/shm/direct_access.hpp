// The initiator's half of direct access: requests that need no help from their target.
//
// The target checks a key when a request for it comes through the ring, and publishes a grant
// (grant_table.hpp). The initiator then copies with process_vm_writev and _readv or, for the
// allocator's memory, through a mapping of its own.
#pragma once

#include "provider/soft/memory/keys.hpp"
#include "provider/soft/shm/control_socket.hpp"
#include "provider/soft/shm/guarded.hpp"
#include "provider/soft/shm/kernel_copy.hpp"

namespace dapple::soft::shm {

class DirectAccess {
public:
    DirectAccess(Side& own, Side& peers, Peer& peer, bool may_copy) noexcept
        : own_(own), peers_(peers), peer_(peer), may_copy_(may_copy) {}

    // -- Writes, Reads and atomics

    // Selects the grant of `key` for the calls below. Returns false if there is none.
    bool select(uint32_t key) noexcept {
        return (tag::key_of(selected_.guard.tag) == key &&
                *selected_.guard.published == selected_.guard.tag) ||
               look_up(key);
    }
    // Whether the last select() failed because a grant's file is still to be read from the socket.
    bool awaits_file() const noexcept { return awaits_file_; }
    // With no file, the region is noted as one that cannot be mapped.
    void map(const RegionMessage& message, int file) noexcept;

    // A request that its grant does not allow is left for the target to refuse.
    bool allows(const Frame& request) const noexcept {
        const uint64_t offset = request.address - selected_.address;
        return (selected_.privileges & privilege_for(request)) != 0 && offset < selected_.length &&
               size_of(request) - uint64_t{1} < selected_.length - offset &&
               (!request.is_atomic() || (selected_.memory + offset) % sizeof(uint64_t) == 0);
    }
    bool is_mapped() const noexcept { return selected_.mapped != nullptr; }
    bool can_copy(Frame request) noexcept;

    // As Link::place(), after allows() and either is_mapped() or can_copy().
    template <typename Local>
    Link::Placed place(const Frame& request, const Local& local, uint32_t& offset) noexcept;

    // -- Sends

    // Selects the receive numbered `credit`. Returns false unless a Send of `length` can fill it.
    bool select_receive(uint32_t credit, uint32_t length) noexcept;
    bool fill_receive(const Sgl& payload, uint32_t length) noexcept;

    bool may_copy() noexcept { return may_copy_ && peer_.allows_copies(); }

private:
    // One call copies at most this much, so that a post returns soon and a revoker waits briefly.
    static constexpr uint32_t quantum = 2 << 20;
    static inline const std::atomic<uint64_t> no_grant{1};

    // A copy of a grant or a receive, which is valid while its guard holds.
    struct Selected {
        Guard guard{&no_grant, 0};
        uint64_t address = 0;
        uint64_t length = 0;
        uint64_t memory = 0;  // in the peer's address space
        std::byte* mapped = nullptr;
        uint32_t privileges = 0;
    };
    struct MappedRegion {
        uint64_t tag = 0;
        Mapping mapping;  // empty if the file could not be mapped
    };

    static constexpr uint32_t size_of(const Frame& request) {
        return request.is_atomic() ? sizeof(uint64_t) : request.length;
    }
    bool look_up(uint32_t key) noexcept;

    bool access_mapped(const Frame& request, std::byte* remote, Contiguous local, uint32_t size,
                       bool last) const noexcept;
    bool access_mapped(const Frame& request, std::byte* remote, const Sgl& local, uint32_t offset,
                       uint32_t size) const noexcept;
    bool copy(const Selected& target, uint64_t mark, Direction direction, uint64_t start,
              const Sgl& local, uint32_t offset, uint32_t size, bool last) noexcept;

    Side& own_;
    Side& peers_;
    Peer& peer_;
    Selected selected_;
    const uint64_t mapped_mark_ =
        has_restartable_sequences ? tag::mapped : tag::mapped | tag::unguarded;
    const bool may_copy_;
    bool awaits_file_ = false;
    Selected receive_;
    std::array<MappedRegion, grant_count> regions_;
};

inline bool DirectAccess::access_mapped(const Frame& request, std::byte* remote, Contiguous local,
                                        uint32_t size, bool last) const noexcept {
    const Guard& guard = selected_.guard;
    if (request.type == FrameType::write)
        return guard.copy(remote, local.data, size, last, request.length);
    if (request.type == FrameType::read)
        return guard.copy(local.data, remote, size, last, request.length);
    uint64_t old = 0;
    return guard.apply_atomic(request, remote, old) &&
           scatter(local, 0, std::as_bytes(std::span(&old, 1)), true);
}

template <typename Local>
Link::Placed DirectAccess::place(const Frame& request, const Local& local,
                                 uint32_t& offset) noexcept {
    constexpr bool is_list = std::is_same_v<Local, Sgl>;
    // The last part always has the whole tail.
    const uint32_t remaining = size_of(request) - offset;
    const bool last = remaining <= quantum + tail_size;
    const uint32_t size = last ? remaining : quantum;
    const uint64_t start = request.address - selected_.address + offset;
    if (!is_list && !last) return Link::Placed::no;

    bool done = false;
    if (is_mapped()) {
        std::byte* const remote = selected_.mapped + start;
        // The line that the target watches can be on its way during the rest.
        if (request.type == FrameType::write) prefetch_for_write(remote + size - 1);
        if (!peer_.is_surely_alive()) return Link::Placed::no;
        // As in copy_with_peer(), the mark precedes the check of the grant, which the guard makes.
        own_.access = selected_.guard.tag | mapped_mark_;
        if constexpr (is_list) {
            done = access_mapped(request, remote, local, offset, size);
        } else {
            done = access_mapped(request, remote, local, size, true);
        }
        own_.access.store(0, std::memory_order_release);
    } else {
        const Direction direction =
            request.type == FrameType::write ? Direction::place : Direction::fetch;
        done = with_sgl(local, request.length, [&](const Sgl& list) {
            return copy(selected_, selected_.guard.tag, direction, start, list, offset, size, last);
        });
    }
    if (!done) return Link::Placed::no;
    if constexpr (is_list) own_.long_accesses.fetch_add(1, std::memory_order_relaxed);
    offset += size;
    return last ? Link::Placed::wholly : Link::Placed::partly;
}

}  // namespace dapple::soft::shm
