#include "provider/core/spi/cookie_pool.hpp"

#include <mutex>

namespace dapple {

CookiePool::CookiePool(const Shape& shape)
    : shape_(shape), depth_(shape.depth), capacity_(shape.depth) {
    blocks_ = make_block(size_t{shape.depth} + 1);
    oldest_ = newest_ = fresh();
}

size_t CookiePool::stride() const noexcept {
    return shape_.scratch + sizeof(Cookie) + shape_.segments * sizeof(DAT_LMR_TRIPLET);
}

std::unique_ptr<CookiePool::Block> CookiePool::make_block(size_t cookies) const {
    auto block = std::make_unique<Block>();
    block->memory = std::make_unique_for_overwrite<std::byte[]>(cookies * stride());
    block->untouched = cookies;
    return block;
}

Cookie* CookiePool::fresh() noexcept {
    Block* block = blocks_.get();
    while (block->untouched == 0) block = block->earlier.get();
    auto* cookie = new (&block->memory[--block->untouched * stride() + shape_.scratch]) Cookie{};
    cookie->kind = shape_.shared ? EventNode::Kind::shared_cookie : EventNode::Kind::cookie;
    cookie->pool = this;
    return cookie;
}

Cookie* CookiePool::take() noexcept {
    // The depth is checked first. Otherwise a cookie returned just after take_recycled() fails
    // would let fresh() go beyond the capacity.
    if (count_in_use() >= depth_) return nullptr;
    if (Cookie* const used = take_recycled()) return used;
    ++lent_;
    return fresh();
}

void CookiePool::reserve(uint32_t depth, SpinLock& queue_lock) {
    if (depth <= capacity_) return;
    // At least doubling keeps the chain of blocks short.
    const uint32_t more = std::max(depth - capacity_, capacity_);
    auto block = make_block(more);
    const std::lock_guard guard(queue_lock);
    block->earlier = std::move(blocks_);
    blocks_ = std::move(block);
    capacity_ += more;
}

void CookiePool::give_back_shared(Cookie& cookie) noexcept {
    const std::lock_guard guard(return_lock_);
    give_back_unshared(cookie);
}

uint32_t CookiePool::count_in_use() noexcept {
    while (Cookie* const returned = take_returned()) put_back(*returned);
    return lent_;
}

uint32_t CookiePool::in_use() noexcept {
    const std::lock_guard guard(return_lock_);
    return count_in_use();
}

}  // namespace dapple
