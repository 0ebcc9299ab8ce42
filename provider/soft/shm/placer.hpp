// One-sided operations that need no help from their target.
//
// The target checks a key once, when a request for it comes through the ring, and publishes a
// grant. The initiator then copies by process_vm_writev and _readv or, for the allocator's memory,
// through a mapping of its own. It marks the key as in use and then checks the grant; a revoker
// withdraws the grant and then looks for the mark. One of them sees the other.
#pragma once

#include <memory>

#include "provider/soft/memory/keys.hpp"
#include "provider/soft/shm/control_socket.hpp"
#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

constexpr bool is_atomic(const Frame& request) {
    return request.type == FrameType::fetch_add || request.type == FrameType::compare_swap;
}

constexpr uint32_t size_of(const Frame& request) {
    return is_atomic(request) ? sizeof(uint64_t) : request.length;
}

constexpr uint32_t privilege_for(const Frame& request) {
    if (is_atomic(request)) return atomic_access;
    return request.type == FrameType::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG
                                           : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
}

// The initiator's half.
class Placer {
public:
    Placer(Side& own, Side& peers) noexcept : own_(own), peers_(peers) {}

    bool has_grants() const noexcept {
        return peers_.grants_used.load(std::memory_order_relaxed) != 0;
    }
    Link::Reach reach(const Frame& request, Peer& peer, bool may_copy) const noexcept;
    // Whether the file for this request's grant is still to be read from the socket.
    bool awaits_file(const Frame& request) const noexcept;
    // With no file, the region is noted as one that cannot be mapped.
    void map(const RegionNotice& notice, int file) noexcept;
    Link::Placed place(const Frame& request, Spans local, uint32_t& offset, Peer& peer) noexcept;

    // In short.hpp.
    bool place_short(const Frame& request, std::byte* local, const Peer& peer) noexcept;

private:
    // The most that one call copies, so that a post returns soon and a revoker waits briefly.
    static constexpr uint32_t quantum = 2 << 20;

    // The mapped grant that was last used. A key's terms never change.
    struct Recent {
        uint32_t key = 0;
        uint32_t privileges = 0;
        uint64_t address = 0;
        uint64_t length = 0;
        std::byte* memory = nullptr;
        const std::atomic<uint32_t>* granted_key = nullptr;
    };
    struct View {
        uint32_t key = 0;
        std::byte* memory = nullptr;  // null if it could not be mapped
        uint64_t length = 0;
        Mapping mapping;
    };
    // Where a request's bytes lie within its grant.
    struct Target {
        uint64_t offset;
        uint64_t memory;
        uint32_t privileges;
    };

    int index_of(uint32_t key) const noexcept;
    const View* view_of(int index, uint32_t key) const noexcept;
    std::optional<Target> locate(int index, const Frame& request) const noexcept;
    bool copy(const Frame& request, Spans local, uint32_t offset, uint32_t size, int index,
              uint64_t address, Peer& peer) noexcept;

    Side& own_;
    Side& peers_;
    Recent recent_;
    std::unique_ptr<std::array<View, grant_count>> views_;
};

}  // namespace dapple::soft::shm
