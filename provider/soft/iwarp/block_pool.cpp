#include "provider/soft/iwarp/block_pool.hpp"

#include <new>

namespace dapple::soft::iwarp {
namespace {

std::byte* new_block() noexcept { return new (std::nothrow) std::byte[BlockPool::block_size]; }

}  // namespace

// The pool starts with one block for each direction, so that a single connection never allocates.
// The blocks cost no memory until they are touched.
BlockPool::BlockPool() noexcept {
    spares_[0] = new_block();
    spares_[1] = new_block();
}

BlockPool::~BlockPool() {
    for (const auto& spare : spares_) delete[] spare.load();
}

BlockPool::Block BlockPool::borrow() noexcept {
    for (auto& spare : spares_) {
        if (spare.load(std::memory_order_relaxed) == nullptr) continue;
        // This acquire pairs with the release in give_back().
        if (std::byte* const block = spare.exchange(nullptr, std::memory_order_acquire)) {
            return {block, {this}};
        }
    }
    return {new_block(), {this}};
}

void BlockPool::give_back(std::byte* block) noexcept {
    for (auto& spare : spares_) {
        std::byte* empty = nullptr;
        if (spare.load(std::memory_order_relaxed) == nullptr &&
            spare.compare_exchange_strong(empty, block, std::memory_order_release)) {
            return;
        }
    }
    delete[] block;
}

}  // namespace dapple::soft::iwarp
