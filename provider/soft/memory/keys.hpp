// The keys of one IA's regions and windows (guarantee 8).
//
// A key is a slot number and that slot's generation, scrambled by a secret permutation. Looking one
// up takes no lock. Instead each slot records who has used it, and whoever revokes the key then
// takes and releases those users' locks, after which none of them can be touching its memory.
#pragma once

#include <atomic>
#include <mutex>

#include "provider/core/sys/mutex.hpp"
#include "provider/soft/intrusive_list.hpp"
#include "provider/soft/link.hpp"

namespace dapple::soft {

inline constexpr uint32_t any_access = 0;
inline constexpr uint32_t local_write_access = DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
inline constexpr uint32_t atomic_access = DAT_MEM_PRIV_EXTENSION_BASE;

// The privilege that the target's key must have for a Write, a Read or an atomic.
constexpr uint32_t privilege_for(const Frame& request) {
    if (request.is_atomic()) return atomic_access;
    return request.type == FrameType::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG
                                           : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
}

// Anything that touches registered memory, and does so only under one lock.
class KeyUser : public ListNode {
public:
    // Takes that lock and lets go of `key`. A holder of the lock may be in a page fault, so this
    // waits only briefly. Returns false if the lock was not to be had, or if a peer may still be
    // using a grant of the key.
    virtual bool release_key(uint32_t key) noexcept = 0;

protected:
    ~KeyUser() = default;

private:
    friend class KeyTable;

    uint64_t bit_ = 0;  // its bit in Slot::users, which it shares only if there are over 64 users
};

// What a key gives access to.
struct Extent {
    std::byte* memory;
    uint64_t address;  // of memory[0], as the key addresses it
    uint64_t length;
    const Zone* zone;
    uint64_t only_for;     // for a window of endpoint scope, its connection's serial; else 0
    uint64_t file_offset;  // in the IA's arena, if `in_arena`
    uint8_t privileges;
    bool is_window;
    bool in_arena;
    bool may_fault;  // as in Sgl

    // Returns null unless the whole range lies within the extent.
    std::byte* locate(uint64_t start, uint64_t size) const noexcept {
        const uint64_t offset = start - address;
        return offset <= length && size <= length - offset ? memory + offset : nullptr;
    }
};

class KeyTable : NonCopyable {
public:
    static constexpr uint32_t capacity = 1 << 18;

    KeyTable();

    // -- Under the user's lock

    // Returns null unless the key is valid. The extent stays until the user's lock is released.
    const Extent* find(uint32_t key, const KeyUser& user) noexcept {
        Slot& slot = slot_of(key);
        if (slot.key.load(std::memory_order_acquire) != key || key == 0) [[unlikely]]
            return nullptr;
        if ((slot.users.load() & user.bit_) == 0) [[unlikely]]
            slot.users |= user.bit_;
        // The key is read again because revoke() clears it and then reads the users.
        return slot.key.load() == key ? &slot.extent : nullptr;
    }
    // The same for a consumer's own segment, which cannot name a window.
    const Extent* find_local(uint32_t key, const Zone& zone, uint32_t access,
                             const KeyUser& user) noexcept {
        const Extent* const extent = find(key, user);
        const bool allowed = extent != nullptr && extent->zone == &zone && !extent->is_window &&
                             (extent->privileges & access) == access;
        return allowed ? extent : nullptr;
    }
    // Checks a consumer's own segments, and lists the memory of those that are not empty.
    [[nodiscard]] bool resolve(Segments segments, const Zone& zone, uint32_t access,
                               const KeyUser& user, SglBuffer& out) noexcept;
    // Makes a window's key invalid. Its owner still calls revoke().
    void invalidate(uint32_t key) noexcept { slot_of(key).key = 0; }

    // -- With no user's lock

    // Throws Failure when the table is full.
    uint32_t issue(const Extent& extent);
    bool is_valid(uint32_t key) const noexcept {
        return key != 0 && slot_of(key).key.load() == key;
    }

    // -- Under the control lock

    void add_user(KeyUser& user) noexcept;
    void remove_user(KeyUser& user) noexcept { users_[std::countr_zero(user.bit_)].remove(user); }

    // When this returns, no user or peer is touching the key's memory, or will. It releases the
    // control lock while it waits for one that is.
    template <typename ControlLock>
    void revoke(uint32_t key, ControlLock& control) noexcept {
        slot_of(key).key = 0;
        uint64_t pending = slot_of(key).users;
        for (Backoff backoff; (pending = release(key, pending)) != 0;) {
            control.unlock();
            backoff.pause();
            control.lock();
        }
        free_slot(key);
    }

private:
    struct Slot {
        std::atomic<uint32_t> key;
        uint16_t generation;
        std::atomic<uint64_t> users;
        Extent extent;
        uint32_t next_free;
    };

    // Each step can be undone: an odd multiplier has an inverse, and the shift is half the word.
    uint32_t unscramble(uint32_t key) const noexcept {
        const uint32_t mixed = key * first_factor_;
        return (mixed ^ (mixed >> 16)) * second_factor_ ^ mask_;
    }
    uint32_t scramble(uint32_t plain) const noexcept;
    Slot& slot_of(uint32_t key) const noexcept { return slots_[unscramble(key) / generations]; }
    uint32_t take_slot();
    void free_slot(uint32_t key) noexcept;
    // Asks the users with these bits to let go, and returns the bits of those that have not.
    uint64_t release(uint32_t key, uint64_t bits) noexcept;

    static constexpr uint32_t generations = (uint64_t{1} << 32) / capacity;

    Mapping storage_;
    Slot* const slots_;
    const uint32_t first_factor_;
    const uint32_t second_factor_;
    const uint32_t mask_;

    Mutex free_lock_{LockRank::memory};
    uint32_t never_used_ = 0;
    uint32_t free_count_ = 0;
    uint32_t oldest_free_ = 0;
    uint32_t newest_free_ = 0;

    // Each list holds the users of one bit.
    std::array<IntrusiveList<KeyUser>, 64> users_;
};

}  // namespace dapple::soft
