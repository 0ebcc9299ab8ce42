#include "provider/soft/memory/block_pool.hpp"

#include <mutex>

namespace dapple::soft {

// Lingering sockets keep blocks beyond their reservations, so only the free blocks are counted.
BlockPool::Reservation::Reservation(BlockPool& pool, size_t blocks) : pool_(pool), blocks_(blocks) {
    const size_t needed = pool.reserved_ + blocks;
    std::unique_lock guard(pool.lock_);
    const size_t available = pool.free_.size();
    guard.unlock();
    if (available < needed) pool.grow(std::max(needed - available, pool.blocks_ / 8));
    pool.reserved_ = needed;
}

void BlockPool::grow(size_t count) {
    std::vector<std::byte*> list;
    list.reserve(blocks_ + count);
    const Mapping& slab = slabs_.emplace_back(Mapping::anonymous(count * block_size));
    for (size_t i = 0; i < count; ++i) list.push_back(slab.data() + i * block_size);
    blocks_ += count;
    const std::lock_guard guard(lock_);
    list.insert(list.end(), free_.begin(), free_.end());
    free_.swap(list);
}

BlockPool::Block BlockPool::borrow() noexcept {
    const std::lock_guard guard(lock_);
    if (free_.empty()) return {nullptr, {this}};
    Block block(free_.back(), {this});
    free_.pop_back();
    return block;
}

void BlockPool::give_back(std::byte* block) noexcept {
    const std::lock_guard guard(lock_);
    free_.push_back(block);
}

}  // namespace dapple::soft
