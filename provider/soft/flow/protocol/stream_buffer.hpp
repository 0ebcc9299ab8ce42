// A window onto one direction of a flow's byte stream. It holds memory only where it holds data.
#pragma once

#include <atomic>

#include "provider/soft/flow/protocol/range_set.hpp"
#include "provider/soft/memory/block_pool.hpp"

namespace dapple::soft::flow {

// The memory of an IA's flows. Each flow has a few blocks reserved, which is enough to make
// progress. For a wider window it borrows spare ones, which all flows share.
class Buffers : NonCopyable {
public:
    // Throws Failure.
    explicit Buffers(int32_t spare_blocks)
        : spare_(pool, static_cast<size_t>(spare_blocks)), spare_left_(spare_blocks) {}

    bool take_spare() noexcept {
        if (spare_left_.fetch_sub(1) > 0) return true;
        return_spare();
        return false;
    }
    void return_spare() noexcept { spare_left_.fetch_add(1); }

    BlockPool pool;

private:
    BlockPool::Reservation spare_;
    std::atomic<int32_t> spare_left_;
};

class StreamBuffer : NonCopyable {
public:
    // The stream is contiguous in memory between multiples of this.
    static constexpr size_t block_size = 64 * 1024;
    static constexpr size_t max_blocks = 32;
    static constexpr size_t capacity = max_blocks * block_size;
    // A packet at the front of the window can always be held, even if it spans two blocks.
    static constexpr size_t reserved_blocks = 2;

    explicit StreamBuffer(Buffers& buffers) noexcept : buffers_(buffers) {}
    ~StreamBuffer() { release_all(); }

    // The first offset that is beyond the window.
    uint64_t limit() const noexcept { return front_ * block_size + capacity; }

    // Provides memory for `range`. Returns false if it passes limit() or no block is to be had.
    [[nodiscard]] bool hold(Range range) noexcept;
    // Moves the window's front up to `offset`.
    void release_below(uint64_t offset) noexcept;
    void release_all() noexcept;

    // These three need memory that hold() has provided.
    std::span<std::byte> rest_of_block(uint64_t offset) const noexcept {
        return std::span(blocks_[offset / block_size % max_blocks], block_size)
            .subspan(offset % block_size);
    }
    void write(uint64_t offset, Bytes from) noexcept;
    void read(uint64_t offset, std::span<std::byte> to) const noexcept;

private:
    void release(size_t slot) noexcept;

    Buffers& buffers_;
    uint64_t front_ = 0;  // counts blocks
    // These two have a bit for each slot of blocks_.
    uint32_t held_ = 0;
    uint32_t spare_ = 0;
    std::array<std::byte*, max_blocks> blocks_{};
};

}  // namespace dapple::soft::flow
