#include "provider/soft/memory/region.hpp"

#include "dat/common/status.hpp"
#include "provider/soft/connection.hpp"
#include "provider/soft/memory/memory_map.hpp"

namespace dapple::soft {
namespace {

Extent checked_extent(Arena& arena, const Zone& zone, const RegionSpec& spec) {
    constexpr uint32_t writing =
        DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG | atomic_access;
    require_mapped(spec.start, spec.length, (spec.privileges & writing) != 0);
    const std::optional<uint64_t> file_offset = arena.offset_of(spec.start, spec.length);
    return {
        .memory = spec.start,
        .address = spec.zero_based ? 0 : reinterpret_cast<uintptr_t>(spec.start),
        .length = spec.length,
        .zone = &zone,
        .only_for = 0,
        .file_offset = file_offset.value_or(0),
        .privileges = static_cast<uint8_t>(spec.privileges),
        .is_window = false,
        .in_arena = file_offset.has_value(),
    };
}

}  // namespace

SoftRegion::SoftRegion(KeyTable& keys, Arena& arena, const Zone& zone, const RegionSpec& spec)
    : keys_(keys), extent_(checked_extent(arena, zone, spec)), key_(keys.issue(extent_)) {}

void SoftRegion::revoke() {
    grants_withdrawn_ = keys_.withdraw_grants(key_);
    if (!grants_withdrawn_) {
        fail(error(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE),
             "a peer on this host has stopped in the middle of an access to this region; try again "
             "when it has gone on or exited");
    }
}

SoftRegion::~SoftRegion() {
    // An IA that is closing cannot refuse; it waits as long as revoke() would.
    if (!grants_withdrawn_) keys_.withdraw_grants(key_);
    while (!windows_.empty()) (*windows_.begin())->unbind();
    keys_.revoke(key_);
}

void SoftWindow::prepare(const Binding& binding, Channel& channel) {
    if (binding.region == nullptr) return unbind();
    auto& region = static_cast<SoftRegion&>(*binding.region);
    std::unordered_set<SoftWindow*> membership{this};
    region.windows_.reserve(region.windows_.size() + 1);
    const uint32_t key = keys_.issue({
        .memory = region.extent_.memory + (binding.address - region.extent_.address),
        .address = binding.zero_based ? 0 : binding.address,
        .length = binding.length,
        .zone = region.extent_.zone,
        .only_for =
            scope_ == WindowScope::endpoint ? static_cast<Connection&>(channel).serial() : 0,
        .file_offset = 0,
        .privileges = static_cast<uint8_t>(binding.privileges),
        .is_window = true,
        .in_arena = false,
    });
    unbind();
    key_ = key;
    region_ = &region;
    region.windows_.merge(membership);
}

void SoftWindow::unbind() noexcept {
    if (region_ == nullptr) return;
    keys_.revoke(std::exchange(key_, 0));
    std::exchange(region_, nullptr)->windows_.erase(this);
}

}  // namespace dapple::soft
