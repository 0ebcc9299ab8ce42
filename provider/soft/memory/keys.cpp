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

bool KeyTable::resolve(Segments segments, const Zone& zone, uint32_t access, const KeyUser& user,
                       SglBuffer& out) noexcept {
    for (const DAT_LMR_TRIPLET& segment : segments) {
        if (segment.segment_length == 0) continue;
        const Extent* const extent = find_local(segment.lmr_context, zone, access, user);
        if (extent == nullptr) return false;
        std::byte* const memory = extent->locate(segment.virtual_address, segment.segment_length);
        if (memory == nullptr) return false;
        out.spans[out.count++] = {memory, segment.segment_length};
        out.may_fault |= extent->may_fault;
    }
    return true;
}

void KeyTable::add_user(KeyUser& user) noexcept {
    const auto shortest = std::ranges::min_element(users_, {}, &IntrusiveList<KeyUser>::size);
    user.bit_ = uint64_t{1} << (shortest - users_.begin());
    shortest->push_back(user);
}

// Free slots wait in a queue, so that a key recurs only after millions of others.
uint32_t KeyTable::take_slot() {
    constexpr uint32_t min_free = 1024;
    const std::lock_guard guard(free_lock_);
    if (free_count_ < min_free && never_used_ < capacity) {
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
    slot.users = 0;
    slot.key = key;
    return key;
}

uint64_t KeyTable::release(uint32_t key, uint64_t bits) noexcept {
    uint64_t pending = 0;
    for (; bits != 0; bits &= bits - 1) {
        users_[std::countr_zero(bits)].for_each([&](KeyUser& user) {
            if (!user.release_key(key)) pending |= user.bit_;
        });
    }
    return pending;
}

void KeyTable::free_slot(uint32_t key) noexcept {
    const auto index = static_cast<uint32_t>(&slot_of(key) - slots_);
    const std::lock_guard guard(free_lock_);
    (free_count_++ == 0 ? oldest_free_ : slots_[newest_free_].next_free) = index;
    newest_free_ = index;
}

}  // namespace dapple::soft
