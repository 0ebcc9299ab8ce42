// One queue pair's access to registered memory. It remembers the region last used for each purpose.
// Whoever revokes a key takes the endpoint's lock and calls clear(), so a region that is remembered
// needs only its bounds checked.
#pragma once

#include "provider/soft/memory/keys.hpp"

namespace dapple::soft {

class RegionCache {
public:
    enum class Purpose : uint8_t {
        source,   // of a Send or a Write
        receive,  // the buffer of a posted receive
        result,   // of a Read or an atomic
    };

    // An SRQ's receives belong to its own zone.
    RegionCache(KeyTable& keys, const KeyUser& user, const Zone& zone, const Zone& receive_zone)
        : keys_(keys), user_(user), zone_(zone), receive_zone_(receive_zone) {}

    void clear() noexcept {
        local_ = {};
        forget_target();
    }

    // -- The consumer's own segments

    // Returns null if the segment fails its checks or may fault. resolve() tells which.
    std::byte* find(Purpose purpose, const DAT_LMR_TRIPLET& segment) noexcept {
        Entry& entry = local_[static_cast<size_t>(purpose)];
        if (entry.key != segment.lmr_context) [[unlikely]] {
            const Extent* const extent = keys_.find_local(segment.lmr_context, zone_for(purpose),
                                                          access_for(purpose), user_);
            if (extent == nullptr || extent->may_fault) return nullptr;
            entry.remember(segment.lmr_context, *extent);
        }
        return entry.locate(segment.virtual_address, segment.segment_length);
    }
    [[nodiscard]] bool resolve(Purpose purpose, Segments segments, SglBuffer& out) noexcept {
        return keys_.resolve(segments, zone_for(purpose), access_for(purpose), user_, out);
    }
    // Returns false if the segments fail their checks or cannot be written.
    [[nodiscard]] bool store(Purpose purpose, Segments segments, size_t offset, Bytes from,
                             bool last) noexcept {
        std::byte* const data = segments.size() == 1 ? find(purpose, segments[0]) : nullptr;
        if (data == nullptr) [[unlikely]]
            return store_in_list(purpose, segments, offset, from, last);
        return scatter(Contiguous{data}, offset, from, last);
    }

    // -- The target of the peer's Writes

    // Returns null unless the key is the remembered one and the range lies within its region.
    std::byte* find_target(uint32_t key, uint64_t address, uint64_t length) const noexcept {
        return target_.key == key ? target_.locate(address, length) : nullptr;
    }
    // A window is not remembered, since any connection may invalidate it without taking this lock.
    void remember_target(uint32_t key, const Extent& extent) noexcept {
        if (!extent.is_window && !extent.may_fault) target_.remember(key, extent);
    }
    void forget_target() noexcept { target_ = {}; }

    const Extent* look_up(uint32_t key) noexcept { return keys_.find(key, user_); }
    void invalidate(uint32_t key) noexcept { keys_.invalidate(key); }
    const Zone& zone() const noexcept { return zone_; }

private:
    struct Entry {
        std::byte* locate(uint64_t start, uint64_t size) const noexcept {
            const uint64_t offset = start - address;
            uint64_t end = 0;
            if (__builtin_add_overflow(offset, size, &end) || end > length) [[unlikely]]
                return nullptr;
            return memory + offset;
        }
        void remember(uint32_t its_key, const Extent& extent) noexcept {
            *this = {its_key, extent.address, extent.length, extent.memory};
        }

        uint32_t key = 0;
        uint64_t address = 0;
        uint64_t length = 0;
        std::byte* memory = nullptr;
    };

    const Zone& zone_for(Purpose purpose) const noexcept {
        return purpose == Purpose::receive ? receive_zone_ : zone_;
    }
    static uint32_t access_for(Purpose purpose) noexcept {
        return purpose == Purpose::source ? any_access : local_write_access;
    }
    [[gnu::noinline]] bool store_in_list(Purpose purpose, Segments segments, size_t offset,
                                         Bytes from, bool last) noexcept {
        SglBuffer list;
        return resolve(purpose, segments, list) && scatter(list, offset, from, last);
    }

    std::array<Entry, 3> local_{};
    Entry target_;
    KeyTable& keys_;
    const KeyUser& user_;
    const Zone& zone_;
    const Zone& receive_zone_;
};

}  // namespace dapple::soft
