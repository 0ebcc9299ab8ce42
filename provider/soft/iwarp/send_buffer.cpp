#include "provider/soft/iwarp/send_buffer.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {

void SendBuffer::close() noexcept {
    socket_.reset();
    block_.reset();
    start_ = end_ = 0;
}

std::byte* SendBuffer::make_room(uint32_t size, uint32_t limit) noexcept {
    if (error_ != 0 || (end_ + size > limit && !flush())) return nullptr;
    if (!block_ && end_ + size > inline_buffer_.size()) {
        block_ = pool_->borrow();
        if (!block_) {
            fail(ENOMEM);
            return nullptr;
        }
        std::memcpy(block_.get(), inline_buffer_.data(), end_);
    }
    return data() + end_;
}

bool SendBuffer::flush() noexcept {
    if (error_ == 0 && !empty()) {
        const Bytes waiting(data() + start_, end_ - start_);
        account(tcp::send(socket(), waiting), waiting.size());
    }
    return error_ == 0 && empty();
}

size_t SendBuffer::send(std::span<iovec> spans, size_t size) noexcept {
    if (error_ != 0) return 0;
    const size_t waiting = end_ - start_;
    spans[0] = {data() + start_, waiting};
    return account(tcp::send(socket(), Spans(spans)), waiting + size);
}

// Returns how much was taken beyond the bytes that were waiting here.
size_t SendBuffer::account(ssize_t result, size_t offered) noexcept {
    if (result < 0 && result != -EAGAIN) {
        fail(static_cast<int>(-result));
        return 0;
    }
    const size_t taken = std::max<ssize_t>(result, 0);
    stalled_ = taken < offered;
    if (taken != 0) ++writes_;
    const size_t own = std::min<size_t>(taken, end_ - start_);
    start_ += own;
    if (empty()) {
        start_ = end_ = 0;
        block_.reset();
    }
    return taken - own;
}

// The shutdown makes the socket readable, so that the input path, which handles every end of a
// connection, notices the failure.
void SendBuffer::fail(int error) noexcept {
    error_ = error;
    stalled_ = false;
    shutdown(socket(), SHUT_RD);
}

}  // namespace dapple::soft::iwarp
