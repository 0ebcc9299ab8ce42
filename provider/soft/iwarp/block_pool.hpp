// Buffers big enough for any FPDU. A connection borrows one only while it holds such a frame, so
// an idle one has none and steady traffic allocates nothing.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "provider/core/sys/basics.hpp"

namespace dapple::soft::iwarp {

// The pool is thread-safe, and must outlive the blocks borrowed from it.
class BlockPool : NonCopyable {
public:
    static constexpr size_t block_size = 68 * 1024;

    struct GiveBack {
        BlockPool* pool;
        void operator()(std::byte* block) const noexcept { pool->give_back(block); }
    };
    using Block = std::unique_ptr<std::byte, GiveBack>;

    BlockPool() noexcept;
    ~BlockPool();

    // Returns an empty pointer if memory has run out.
    Block borrow() noexcept;

private:
    void give_back(std::byte* block) noexcept;

    std::array<std::atomic<std::byte*>, 16> spares_{};
};

}  // namespace dapple::soft::iwarp
