#include "dat/registry/handles.hpp"

#include <array>
#include <atomic>
#include <utility>

#include "dat/registry/locks.hpp"

namespace dapple::registry {
namespace {

struct Slot {
    std::atomic<DAT_HANDLE> object{nullptr};  // publish_ia's release pairs with the look-ups
    Provider* provider = nullptr;             // under the state lock; null while opening or closing
    bool reserved = false;                    // under the state lock
};

// Slot 0 stays empty: it is the null handle.
constinit std::array<Slot, ia_number_limit> slots{};
constinit std::atomic<uintptr_t> highest_number{0};

Slot& slot_of(DAT_HANDLE number) { return slots[DAT_IA_HANDLE_TO_UL(number)]; }

}  // namespace

DAT_HANDLE ia_object(DAT_HANDLE handle) noexcept {
    if (is_object(handle)) return ia_number(handle) != nullptr ? handle : nullptr;
    return slot_of(handle).object.load(std::memory_order_acquire);
}

DAT_HANDLE ia_number(DAT_HANDLE handle) noexcept {
    if (!is_object(handle)) {
        return slot_of(handle).object.load(std::memory_order_acquire) != nullptr ? handle : nullptr;
    }
    for (uintptr_t number = highest_number.load(std::memory_order_relaxed); number != 0; --number) {
        if (slots[number].object.load(std::memory_order_acquire) == handle) {
            return DAT_UL_TO_IA_HANDLE(number);
        }
    }
    return nullptr;
}

DAT_HANDLE reserve_ia_number() noexcept {
    const std::scoped_lock lock(state_lock());
    for (uintptr_t number = 1; number < slots.size(); ++number) {
        if (std::exchange(slots[number].reserved, true)) continue;
        if (number > highest_number) highest_number = number;
        return DAT_UL_TO_IA_HANDLE(number);
    }
    return nullptr;
}

void publish_ia(DAT_HANDLE number, DAT_HANDLE object, Provider* provider) noexcept {
    const std::scoped_lock lock(state_lock());
    // The new IA may reuse the address of one that another thread has destroyed but whose number it
    // has not yet released.
    if (Slot& stale = slot_of(ia_number(object)); stale.provider == nullptr) stale.object = nullptr;
    slot_of(number).provider = provider;
    slot_of(number).object.store(object, std::memory_order_release);
}

void release_ia_number(DAT_HANDLE number) noexcept {
    const std::scoped_lock lock(state_lock());
    slot_of(number).object = nullptr;
    slot_of(number).reserved = false;
}

Provider* claim_ia(DAT_HANDLE number) noexcept {
    const std::scoped_lock lock(state_lock());
    return std::exchange(slot_of(number).provider, nullptr);
}

}  // namespace dapple::registry
