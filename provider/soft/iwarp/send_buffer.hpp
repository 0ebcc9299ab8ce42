// A socket and its unsent bytes: small frames gathered for one system call, and the rest of an FPDU
// that the socket took only part of.
#pragma once

#include <array>

#include "provider/soft/iwarp/wire.hpp"
#include "provider/soft/memory/block_pool.hpp"

namespace dapple::soft::iwarp {

class SendBuffer {
public:
    // An empty buffer always has room for this much.
    static constexpr uint32_t capacity = longest_fpdu + longest_fixed_fpdu;
    // This much more is kept for a connection's final ack and Terminate.
    static constexpr uint32_t reserve = BlockPool::block_size - capacity;

    SendBuffer(Descriptor socket, BlockPool& pool) noexcept
        : socket_(std::move(socket)), pool_(&pool) {}

    int socket() const noexcept { return socket_.get(); }
    void close() noexcept;

    bool empty() const noexcept { return start_ == end_; }
    // Whether the last send left bytes that the socket would not take.
    bool stalled() const noexcept { return stalled_; }
    // The error number that has ended all output, or zero.
    int error() const noexcept { return error_; }
    // Counts the system calls that sent something.
    uint32_t writes() const noexcept { return writes_; }

    // Returns room for up to `size` bytes, flushing first if necessary, or null if there is none
    // now.
    std::byte* claim(uint32_t size) noexcept {
        const uint32_t limit = block_ ? capacity : inline_buffer_.size();
        return end_ + size <= limit ? data() + end_ : make_room(size, capacity);
    }
    std::byte* claim_reserve(uint32_t size) noexcept { return make_room(size, capacity + reserve); }
    // Marks the claimed room as filled up to `end`.
    void commit(const std::byte* end) noexcept { end_ = static_cast<uint32_t>(end - data()); }

    // Sends the buffered bytes. Returns false if some are left.
    bool flush() noexcept;
    // Sends the buffered bytes and then the `size` bytes of `spans`, in one system call. The caller
    // leaves spans[0] free for the buffered bytes. Returns how many of the `size` bytes were sent.
    size_t send(std::span<iovec> spans, size_t size) noexcept;

private:
    std::byte* data() noexcept { return block_ ? block_.get() : inline_buffer_.data(); }
    std::byte* make_room(uint32_t size, uint32_t limit) noexcept;
    size_t account(ssize_t result, size_t offered) noexcept;
    void fail(int error) noexcept;

    Descriptor socket_;
    BlockPool* pool_;
    BlockPool::Block block_;  // replaces inline_buffer_ from its overflow until all is sent
    uint32_t start_ = 0;
    uint32_t end_ = 0;
    uint32_t writes_ = 0;
    int error_ = 0;
    bool stalled_ = false;
    std::array<std::byte, 512> inline_buffer_{};
};

}  // namespace dapple::soft::iwarp
