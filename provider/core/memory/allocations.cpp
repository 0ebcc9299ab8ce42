#include "provider/core/memory/allocations.hpp"

#include <cinttypes>

#include "dat/common/status.hpp"

namespace dapple {

std::byte* Allocations::allocate(Transport& transport, uint64_t size) {
    constexpr uint64_t largest = std::min<uint64_t>(uint64_t{1} << 40, SIZE_MAX / 2);
    require(size != 0, bad_argument(2));
    if (size > largest) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
             "%" PRIu64 " bytes asked; the limit is %" PRIu64, size, largest);
    }
    const size_t whole_pages = round_up(size, page_size());
    const std::shared_ptr<std::byte> memory = transport.allocate(whole_pages);
    blocks_.emplace(memory.get(), Block{memory, whole_pages});
    return memory.get();
}

void Allocations::release(const std::byte* start) {
    const auto found = blocks_.find(start);
    require(found != blocks_.end(), bad_argument(2));
    require(found->second.memory.use_count() == 1,
            error(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE));
    abandoned_.erase(start);
    blocks_.erase(found);
}

void Allocations::abandon(const std::byte* start) {
    require(blocks_.contains(start), bad_argument(2));
    abandoned_.insert(start);
}

void Allocations::release_abandoned() noexcept {
    std::erase_if(abandoned_, [this](const std::byte* start) {
        const auto block = blocks_.find(start);
        const bool unused = block->second.memory.use_count() == 1;
        if (unused) blocks_.erase(block);
        return unused;
    });
}

std::shared_ptr<std::byte> Allocations::hold(const std::byte* address) const noexcept {
    auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) return nullptr;
    const auto& [start, block] = *--after;
    return address < start + block.size ? block.memory : nullptr;
}

}  // namespace dapple
