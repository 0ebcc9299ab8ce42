// A socket, and the bytes that it has yet to take: small frames gathered for one system call, and
// the rest of an FPDU that it took only part of.
#pragma once

#include <array>

#include "provider/soft/iwarp/block_pool.hpp"
#include "provider/soft/iwarp/wire.hpp"

namespace dapple::soft::iwarp {

class Outbox {
public:
    // An empty outbox always has room for this much.
    static constexpr uint32_t capacity = longest_fpdu + longest_fixed_fpdu;
    // Beyond it, for a connection's last words.
    static constexpr uint32_t reserve = BlockPool::block_size - capacity;

    Outbox(Descriptor socket, BlockPool& pool) noexcept
        : socket_(std::move(socket)), pool_(&pool) {}

    int socket() const noexcept { return socket_.get(); }
    void close() noexcept;

    bool empty() const noexcept { return start_ == end_; }
    // The socket refused bytes when it was last tried.
    bool stalled() const noexcept { return stalled_; }
    // The error number that has ended all output, or zero.
    int error() const noexcept { return error_; }
    // Counts the system calls that sent something.
    uint32_t writes() const noexcept { return writes_; }

    // Room for up to `size` bytes, for which it may have to send. Null if there is none now.
    std::byte* claim(uint32_t size) noexcept {
        const uint32_t limit = block_ ? capacity : pocket_.size();
        return end_ + size <= limit ? data() + end_ : make_room(size, capacity);
    }
    std::byte* claim_reserve(uint32_t size) noexcept { return make_room(size, capacity + reserve); }
    // What was claimed has been filled up to `end`.
    void commit(const std::byte* end) noexcept { end_ = static_cast<uint32_t>(end - data()); }

    // False if some is left.
    bool flush() noexcept;
    // Sends what is waiting and then `spans`, of `size` bytes, whose first element is left free for
    // the purpose. Returns how many of those bytes were taken.
    size_t send(std::span<iovec> spans, size_t size) noexcept;

private:
    std::byte* data() noexcept { return block_ ? block_.get() : pocket_.data(); }
    std::byte* make_room(uint32_t size, uint32_t limit) noexcept;
    size_t account(ssize_t result, size_t offered) noexcept;
    void fail(int error) noexcept;

    Descriptor socket_;
    BlockPool* pool_;
    BlockPool::Loan block_;  // replaces the pocket from its overflow until all is sent
    uint32_t start_ = 0;
    uint32_t end_ = 0;
    uint32_t writes_ = 0;
    int error_ = 0;
    bool stalled_ = false;
    std::array<std::byte, 512> pocket_{};
};

}  // namespace dapple::soft::iwarp
