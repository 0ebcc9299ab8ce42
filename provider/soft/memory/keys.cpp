#include "provider/soft/memory/keys.hpp"

#include <algorithm>

#include "dat/common/status.hpp"

namespace dapple::soft {
namespace {

// Newton's iteration doubles the number of correct bits each time.
constexpr uint32_t inverse(uint32_t odd) {
    uint32_t result = odd;
    for (int round = 0; round < 4; ++round) result *= 2 - odd * result;
    return result;
}
static_assert(inverse(0x9e3779b1) * 0x9e3779b1 == 1);

}  // namespace

KeyTable::KeyTable()
    : storage_(Mapping::anonymous(capacity * sizeof(Slot))),
      slots_(reinterpret_cast<Slot*>(storage_.data())),
      first_factor_(random_value<uint32_t>() | 1),
      second_factor_(random_value<uint32_t>() | 1),
      mask_(random_value<uint32_t>()) {}

uint32_t KeyTable::scramble(uint32_t plain) const noexcept {
    const uint32_t mixed = (plain ^ mask_) * inverse(second_factor_);
    return (mixed ^ (mixed >> 16)) * inverse(first_factor_);
}

void KeyTable::enrol(Slot& slot, KeyUser& user) noexcept {
    KeyUser* nobody = nullptr;
    if (!slot.user.compare_exchange_strong(nobody, &user)) slot.user = several();
}

// Slots rest in a queue before they are used again, so a key recurs only after millions of others.
uint32_t KeyTable::take_slot() {
    constexpr uint32_t resting = 1024;
    const std::lock_guard guard(free_lock_);
    if (free_count_ < resting && never_used_ < capacity) {
        slots_[never_used_].generation = random_value<uint16_t>();
        return never_used_++;
    }
    if (free_count_ == 0) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION),
             "all %u keys for LMRs and RMRs are in use", capacity);
    }
    --free_count_;
    return std::exchange(oldest_free_, slots_[oldest_free_].next_free);
}

uint32_t KeyTable::issue(const Extent& extent) {
    const uint32_t index = take_slot();
    Slot& slot = slots_[index];
    uint32_t key = 0;
    while (key == 0) key = scramble(index * generations + ++slot.generation % generations);
    slot.extent = extent;
    slot.user = nullptr;
    slot.grantable = !extent.is_window;
    slot.key = key;
    return key;
}

bool KeyTable::release_everywhere(const Slot& slot, uint32_t key) noexcept {
    bool released = true;
    const auto release = [&](KeyUser* user) { released = user->release_key(key) && released; };
    KeyUser* const user = slot.user;
    if (user == several()) {
        std::ranges::for_each(users_, release);
    } else if (users_.contains(user)) {
        release(user);
    }
    if (user != nullptr && former_users_ != nullptr) release(former_users_);
    return released;
}

bool KeyTable::withdraw_grants(uint32_t key) noexcept {
    constexpr auto patience = std::chrono::seconds(1);
    Slot& slot = slot_of(key);
    slot.grantable = false;
    const Clock::time_point deadline = Clock::now() + patience;
    for (Backoff backoff; !release_everywhere(slot, key); backoff.pause()) {
        if (Clock::now() > deadline) {
            slot.grantable = true;
            return false;
        }
    }
    return true;
}

void KeyTable::revoke(uint32_t key) noexcept {
    Slot& slot = slot_of(key);
    slot.key = 0;
    release_everywhere(slot, key);

    const auto index = static_cast<uint32_t>(&slot - slots_);
    const std::lock_guard guard(free_lock_);
    (free_count_++ == 0 ? oldest_free_ : slots_[newest_free_].next_free) = index;
    newest_free_ = index;
}

}  // namespace dapple::soft
