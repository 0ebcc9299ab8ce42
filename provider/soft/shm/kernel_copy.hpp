// One process_vm_writev or _readv on the peer's memory.
#pragma once

#include <sys/uio.h>

#include <cerrno>

#include "provider/soft/shm/peer.hpp"
#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

enum class Direction : uint8_t { fetch, place };

struct KernelCopy {
    Direction direction;
    Spans local;
    iovec remote;
    iovec remote_end;  // follows `remote`, and may be empty
};

// Marks the access and then asks `is_allowed`. The owner of the memory withdraws its permission and
// then looks for the mark, so at least one of the two sees the other. Returns true if all was
// copied.
template <typename IsAllowed>
bool copy_with_peer(Side& own, Peer& peer, const KernelCopy& copy, uint64_t mark,
                    IsAllowed&& is_allowed) noexcept {
    __atomic_store_n(&own.target[0].iov_base, copy.remote.iov_base, __ATOMIC_RELAXED);
    own.target[0].iov_len = copy.remote.iov_len;
    own.target[1] = copy.remote_end;
    own.access = mark;
    ssize_t moved = 0;
    if (is_allowed() && peer.is_surely_alive()) {
        moved = (copy.direction == Direction::place ? process_vm_writev : process_vm_readv)(
            peer.copy_target(), copy.local.data(), copy.local.size(), own.target.data(),
            copy.remote_end.iov_len != 0 ? 2 : 1, 0);
    }
    own.access.store(0, std::memory_order_release);
    if (moved < 0 && (errno == EPERM || errno == ENOSYS)) peer.forbid_copies();
    return moved == static_cast<ssize_t>(copy.remote.iov_len + copy.remote_end.iov_len);
}

}  // namespace dapple::soft::shm
