#include "provider/soft/shm/granter.hpp"

#include <algorithm>

namespace dapple::soft::shm {

void Granter::grant(const Grant& grant, int socket) noexcept {
    if (std::ranges::find(keys_, grant.key) != keys_.end()) return;
    auto index = static_cast<size_t>(std::ranges::find(keys_, 0) - keys_.begin());
    if (index == grant_count) {
        // Replacing a grant is dear, so more keys than places must not make them thrash.
        constexpr uint32_t misses_per_replacement = 16;
        if (++misses_ % misses_per_replacement != 0) return;
        index = misses_ / misses_per_replacement % grant_count;
    }
    own_.granted_keys[index] = 0;
    Terms& terms = own_.terms[index];
    terms.address = grant.address;
    terms.length = grant.length;
    terms.memory = reinterpret_cast<uintptr_t>(grant.memory);
    terms.privileges = grant.privileges;
    const RegionNotice notice{Message::region,   {},           grant.key,
                              grant.file_offset, grant.length, static_cast<uint64_t>(index)};
    terms.mappable = grant.file >= 0 && send_message(socket, notice, {grant.file, -1}) ? 1 : 0;
    own_.granted_keys[index] = keys_[index] = grant.key;
    own_.grants_used = std::max(own_.grants_used.load(), static_cast<uint32_t>(index) + 1);
}

bool Granter::revoke(uint32_t key, const Peer& peer) noexcept {
    for (size_t index = 0; index < grant_count; ++index) {
        if (keys_[index] != 0 && (key == every_key || keys_[index] == key)) {
            own_.granted_keys[index] = keys_[index] = 0;
        }
    }
    const uint64_t access = peers_.access;
    if (access == 0 || (key != every_key && static_cast<uint32_t>(access) != key)) return true;
    return try_end_access(peer);
}

bool Granter::try_end_access(const Peer& peer) noexcept {
    if (peer.is_surely_dead()) {
        // Its IA's thread has ended, but another may still be finishing a copy, and the mark stays
        // for good. If its process ID lives on, as after an exec, time must tell.
        if (peer.is_gone() || peer.is_stopped()) return true;
        constexpr auto longest_copy = std::chrono::milliseconds(800);
        if (!found_dead_at_) found_dead_at_ = Clock::now();
        return Clock::now() - *found_dead_at_ > longest_copy;
    }
    if ((peers_.access & mapped_access) != 0) return false;
    // A copy that has not yet entered the kernel now fails at its first byte, and a stopped
    // process is not in the kernel. If this hits the peer's next copy, that one goes by the ring.
    __atomic_store_n(&peers_.target[0].iov_base, nullptr, __ATOMIC_SEQ_CST);
    return peer.is_stopped();
}

}  // namespace dapple::soft::shm
