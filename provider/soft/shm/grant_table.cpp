#include "provider/soft/shm/grant_table.hpp"

#include <algorithm>

namespace dapple::soft::shm {

using namespace std::chrono_literals;

constexpr auto release = std::memory_order_release;

void GrantTable::grant(const Grant& grant, int socket) noexcept {
    constexpr uint32_t last_serial = UINT64_MAX >> tag::serial_shift;
    if (std::ranges::find(keys_, grant.key) != keys_.end() || serial_ == last_serial) return;
    auto index = static_cast<size_t>(std::ranges::find(keys_, 0) - keys_.begin());
    if (index == grant_count) {
        // Replacing a grant is dear, so a program with more keys than places must not do it often.
        constexpr uint32_t misses_per_replacement = 16;
        if (++misses_ % misses_per_replacement != 0) return;
        index = misses_ / misses_per_replacement % grant_count;
        if (tag::key_of(peers_.access) == keys_[index]) return;
    }
    const uint64_t new_tag = uint64_t{++serial_} << tag::serial_shift | grant.key;
    const RegionMessage message{Message::region,   {},           new_tag,
                                grant.file_offset, grant.length, index};
    PublishedGrant& published = own_.grants[index];
    published.tag = 0;
    published.address.store(grant.address, release);
    published.length.store(grant.length, release);
    published.memory.store(reinterpret_cast<uintptr_t>(grant.memory), release);
    published.privileges.store(grant.privileges, release);
    published.mappable = grant.file >= 0 && send_message(socket, message, {grant.file, -1}) ? 1 : 0;
    published.tag = new_tag;
    keys_[index] = grant.key;
    own_.grants_used = std::max(own_.grants_used.load(), static_cast<uint32_t>(index) + 1);
}

// The entry's last receive has been used, so the peer is not reading it.
void GrantTable::grant_receive(const ReceiveGrant& grant) noexcept {
    PublishedReceive& published = own_.receives[grant.credit % receive_grant_count];
    published.memory.store(reinterpret_cast<uintptr_t>(grant.memory), release);
    published.length.store(grant.length, release);
    published.tag.store(uint64_t{grant.credit} << 32 | grant.key, release);
}

void GrantTable::withdraw_receives() noexcept {
    for (PublishedReceive& published : own_.receives) published.tag.store(0, release);
}

bool GrantTable::revoke(uint32_t key) noexcept {
    const auto matches = [key](uint32_t other) {
        return other != 0 && (key == every_key || other == key);
    };
    for (size_t index = 0; index < grant_count; ++index) {
        if (matches(keys_[index])) own_.grants[index].tag = keys_[index] = 0;
    }
    for (PublishedReceive& published : own_.receives) {
        if (matches(tag::key_of(published.tag))) published.tag = 0;
    }
    return !matches(tag::key_of(peers_.access)) || cancel_access();
}

bool GrantTable::cancel_access() noexcept {
    const uint64_t access = peers_.access;
    const Clock::time_point now = Clock::now();
    if (access == 0) return true;
    if (peer_.is_surely_dead()) {
        // Its IA's thread has ended, but another may still be finishing a copy, and the mark stays
        // for good. If its process ID lives on, as after an exec, only time can tell.
        constexpr auto longest_copy = 800ms;
        if (!found_dead_at_) found_dead_at_ = now;
        if (peer_.is_gone() || now - *found_dead_at_ > longest_copy) return true;
    } else if ((access & tag::unguarded) != 0) {
        return false;
    }
    // A copy that has not yet entered the kernel now fails at its first byte. If this hits the
    // peer's next copy instead, that request goes through the ring.
    if ((access & tag::mapped) == 0) {
        __atomic_store_n(&peers_.target[0].iov_base, nullptr, __ATOMIC_SEQ_CST);
    }
    // A suspended peer is neither in the kernel's copy nor past a guard's check. Finding that out
    // is slow, and most accesses end first.
    constexpr auto usual_access = 200us;
    if (now - std::exchange(last_attempt_, now) > 100ms)
        next_suspension_check_ = now + usual_access;
    if (now < next_suspension_check_) return false;
    if (peer_.is_suspended()) return true;
    next_suspension_check_ = Clock::now() + usual_access;
    return false;
}

}  // namespace dapple::soft::shm
