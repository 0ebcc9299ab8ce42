// The keys of one IA's regions and windows (guarantee 8).
//
// A key is a slot number and that slot's generation, scrambled by a secret permutation. Looking one
// up takes no lock. Instead, each slot remembers who has used it, and whoever revokes a key then
// passes through those users' locks, after which none can still be touching its memory.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_set>

#include "provider/soft/link.hpp"

namespace dapple::soft {

inline constexpr uint32_t any_access = 0;
inline constexpr uint32_t local_write_access = DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
inline constexpr uint32_t atomic_access = DAT_MEM_PRIV_EXTENSION_BASE;

// Anything that touches registered memory, and does so only under one lock.
class KeyUser {
public:
    // Takes and releases that lock. False while a peer may still be using a grant of `key`.
    virtual bool release_key(uint32_t key) noexcept = 0;

protected:
    ~KeyUser() = default;
};

// What a key gives.
struct Extent {
    std::byte* memory;
    uint64_t address;  // of memory[0], as the key sees it
    uint64_t length;
    const Zone* zone;
    uint64_t only_for;     // a window of endpoint scope: its connection's serial; else 0
    uint64_t file_offset;  // in the IA's shared arena, if `in_arena`
    uint8_t privileges;
    bool is_window;
    bool in_arena;

    bool allows_local(const Zone& from, uint32_t access) const noexcept {
        return zone == &from && !is_window && (privileges & access) == access;
    }
};

class KeyTable : NonCopyable {
public:
    static constexpr uint32_t capacity = 1 << 18;

    struct Slot {
        std::atomic<uint32_t> key;
        std::atomic<bool> grantable;
        uint16_t generation;
        std::atomic<KeyUser*> user;  // null, one, or `several`
        Extent extent;
        uint32_t next_free;
    };

    KeyTable();

    // -- Under the user's lock

    // Null unless the key is valid. The slot stays as it is until the user's lock is released.
    Slot* find(uint32_t key, KeyUser& user) noexcept {
        Slot& slot = slot_of(key);
        if (slot.key.load(std::memory_order_acquire) != key || key == 0) [[unlikely]]
            return nullptr;
        const KeyUser* const known = slot.user.load();
        if (known != &user && known != several()) [[unlikely]]
            enrol(slot, user);
        // Again, after the enrolment: a revoker clears the key and then reads the user.
        return slot.key.load() == key ? &slot : nullptr;
    }

    // find() for a user that has used the key before.
    const Slot* find_again(uint32_t key, const KeyUser& user) const noexcept {
        const Slot& slot = slot_of(key);
        if (slot.key.load(std::memory_order_acquire) != key || key == 0) return nullptr;
        const KeyUser* const known = slot.user.load();
        return (known == &user || known == several()) && slot.key.load() == key ? &slot : nullptr;
    }

    // Checks a consumer's own segments and lists their memory in `out`, without the empty ones.
    // Returns how many it listed, or -1.
    int resolve(Segments segments, const Zone& zone, uint32_t access, KeyUser& user,
                iovec* out) noexcept {
        int count = 0;
        for (const DAT_LMR_TRIPLET& segment : segments) {
            if (segment.segment_length == 0) [[unlikely]]
                continue;
            const Slot* const slot = find(segment.lmr_context, user);
            if (slot == nullptr) [[unlikely]]
                return -1;
            const Extent& extent = slot->extent;
            const uint64_t offset = segment.virtual_address - extent.address;
            if (!extent.allows_local(zone, access) || !fits(extent, offset, segment.segment_length))
                [[unlikely]] {
                return -1;
            }
            out[count++] = {extent.memory + offset, segment.segment_length};
        }
        return count;
    }

    static bool fits(const Extent& extent, uint64_t offset, uint64_t length) noexcept {
        return offset <= extent.length && length <= extent.length - offset;
    }

    // -- With no user's lock

    // Throws Failure when the table is full.
    uint32_t issue(const Extent& extent);
    bool is_valid(uint32_t key) const noexcept {
        return key != 0 && slot_of(key).key.load() == key;
    }

    // -- Under the control lock

    void add_user(KeyUser& user) { users_.insert(&user); }
    void remove_user(KeyUser& user) noexcept { users_.erase(&user); }
    // Stands for users that have gone, and is asked about every key that has been used.
    void set_former_users(KeyUser& users) noexcept { former_users_ = &users; }

    // Takes back what peers may do with the key by themselves. False if one has not let go in time.
    bool withdraw_grants(uint32_t key) noexcept;
    // When this returns, no user is touching the key's memory, or will.
    void revoke(uint32_t key) noexcept;

private:
    // No object lies at this address.
    static KeyUser* several() noexcept { return reinterpret_cast<KeyUser*>(alignof(KeyUser)); }
    [[gnu::cold]] static void enrol(Slot& slot, KeyUser& user) noexcept;

    // Each step can be undone: an odd multiplier has an inverse, and the shift is half the word.
    uint32_t unscramble(uint32_t key) const noexcept {
        const uint32_t mixed = key * first_factor_;
        return (mixed ^ (mixed >> 16)) * second_factor_ ^ mask_;
    }
    uint32_t scramble(uint32_t plain) const noexcept;
    Slot& slot_of(uint32_t key) const noexcept { return slots_[unscramble(key) / generations]; }
    uint32_t take_slot();
    bool release_everywhere(const Slot& slot, uint32_t key) noexcept;

    static constexpr uint32_t generations = (uint64_t{1} << 32) / capacity;

    Mapping storage_;
    Slot* const slots_;
    const uint32_t first_factor_;
    const uint32_t second_factor_;
    const uint32_t mask_;

    std::mutex free_lock_;  // a leaf
    uint32_t never_used_ = 0;
    uint32_t free_count_ = 0;
    uint32_t oldest_free_ = 0;
    uint32_t newest_free_ = 0;

    std::unordered_set<KeyUser*> users_;
    KeyUser* former_users_ = nullptr;
};

}  // namespace dapple::soft
