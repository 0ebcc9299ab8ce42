// Buffers big enough for any FPDU or UDP datagram. A connection borrows one only while it has data
// for it. Address space for each connection's blocks is reserved when it is created, so borrowing
// never allocates, and since the last block returned is the first lent, few are ever touched.
#pragma once

#include <memory>
#include <vector>

#include "provider/core/sys/mapping.hpp"
#include "provider/core/sys/spin_lock.hpp"

namespace dapple::soft {

// The pool outlives its blocks. Any thread may borrow and return them.
class BlockPool : NonCopyable {
public:
    static constexpr size_t block_size = 68 * 1024;

    struct GiveBack {
        BlockPool* pool;
        void operator()(std::byte* block) const noexcept { pool->give_back(block); }
    };
    using Block = std::unique_ptr<std::byte, GiveBack>;

    // The blocks of one connection. Reservations are made and ended under the control lock.
    class Reservation : NonCopyable {
    public:
        // Throws Failure.
        Reservation(BlockPool& pool, size_t blocks);
        ~Reservation() { pool_.reserved_ -= blocks_; }

    private:
        BlockPool& pool_;
        const size_t blocks_;
    };

    // The result is empty only for a caller that has no Reservation.
    Block borrow() noexcept;
    // Takes a block that has been released from its Block.
    void give_back(std::byte* block) noexcept;

private:
    void grow(size_t count);

    SpinLock lock_{LockRank::buffer_pool};
    std::vector<std::byte*> free_;  // its capacity is the number of blocks
    size_t blocks_ = 0;
    size_t reserved_ = 0;
    std::vector<Mapping> slabs_;
};

}  // namespace dapple::soft
