#include "provider/soft/memory/region.hpp"

#include "dat/common/status.hpp"
#include "provider/soft/connection.hpp"
#include "provider/soft/memory/memory_map.hpp"

namespace dapple::soft {
namespace {

Extent checked_extent(Arena& arena, const Zone& zone, const RegionSpec& spec) {
    constexpr uint32_t writing =
        DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG | atomic_access;
    const Backing backing =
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
        .may_fault = backing == Backing::file && !file_offset,
    };
}

}  // namespace

SoftRegion::SoftRegion(KeyTable& keys, Reactor& control, Arena& arena, const Zone& zone,
                       const RegionSpec& spec)
    : keys_(keys),
      control_(control),
      extent_(checked_extent(arena, zone, spec)),
      key_(keys.issue(extent_)) {}

void SoftRegion::revoke() noexcept {
    if (std::exchange(revoked_, true)) return;
    while (!windows_.empty()) (*windows_.begin())->unbind();
    keys_.revoke(key_, control_);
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
        .may_fault = region.extent_.may_fault,
    });
    unbind();
    key_ = key;
    region_ = &region;
    region.windows_.merge(membership);
}

void SoftWindow::unbind() noexcept {
    if (region_ == nullptr) return;
    Reactor& control = region_->control_;
    std::exchange(region_, nullptr)->windows_.erase(this);
    keys_.revoke(std::exchange(key_, 0), control);
}

}  // namespace dapple::soft
