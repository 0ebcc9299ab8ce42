#include "provider/soft/flow/protocol/stream_buffer.hpp"

#include <bit>
#include <cstring>

namespace dapple::soft::flow {

static_assert(StreamBuffer::block_size <= BlockPool::block_size);

bool StreamBuffer::hold(Range range) noexcept {
    if (range.end > limit()) return false;
    for (uint64_t block = range.begin / block_size; block * block_size < range.end; ++block) {
        const size_t slot = block % max_blocks;
        if (blocks_[slot] != nullptr) continue;
        const bool is_spare = block - front_ >= reserved_blocks;
        if (is_spare && !buffers_.take_spare()) return false;
        blocks_[slot] = buffers_.pool.borrow().release();
        held_ |= 1U << slot;
        spare_ |= (is_spare ? 1U : 0U) << slot;
    }
    return true;
}

void StreamBuffer::release(size_t slot) noexcept {
    if (blocks_[slot] == nullptr) return;
    buffers_.pool.give_back(std::exchange(blocks_[slot], nullptr));
    if ((spare_ & 1U << slot) != 0) buffers_.return_spare();
    held_ &= ~(1U << slot);
    spare_ &= held_;
}

void StreamBuffer::release_below(uint64_t offset) noexcept {
    for (; front_ < offset / block_size; ++front_) release(front_ % max_blocks);
}

void StreamBuffer::release_all() noexcept {
    while (held_ != 0) release(std::countr_zero(held_));
}

void StreamBuffer::write(uint64_t offset, Bytes from) noexcept {
    while (!from.empty()) {
        const std::span<std::byte> block = rest_of_block(offset);
        const size_t size = std::min(block.size(), from.size());
        std::memcpy(block.data(), from.data(), size);
        from = from.subspan(size);
        offset += size;
    }
}

void StreamBuffer::read(uint64_t offset, std::span<std::byte> to) const noexcept {
    while (!to.empty()) {
        const Bytes block = rest_of_block(offset);
        const size_t size = std::min(block.size(), to.size());
        std::memcpy(to.data(), block.data(), size);
        to = to.subspan(size);
        offset += size;
    }
}

}  // namespace dapple::soft::flow
