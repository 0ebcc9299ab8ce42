#include "provider/soft/iwarp/linger.hpp"

#include <algorithm>
#include <cerrno>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

constexpr Clock::duration first_pause = std::chrono::milliseconds(1);
constexpr Clock::duration longest_pause = std::chrono::milliseconds(100);

// Sends what is buffered and discards input. Returns true once the socket can be closed.
bool drain(SendBuffer& send_buffer, bool same_host) noexcept {
    const bool flushed = send_buffer.flush();
    const ssize_t input = tcp::discard(send_buffer.socket());
    // A peer that has closed reads no more.
    if (send_buffer.error() != 0 || (input <= 0 && input != -EAGAIN)) return true;
    return flushed && tcp::delivered(send_buffer.socket(), same_host);
}

}  // namespace

Linger::Linger(Reactor& reactor, Clock::duration limit)
    : limit_(limit), timer_(reactor, [this] { poll_sockets(); }) {}

// The kernel goes on sending after these sockets close, unless new input provokes a reset.
Linger::~Linger() {
    for (ClosingSocket& closing : closing_) drain(closing.send_buffer, closing.same_host);
}

void Linger::close(SendBuffer& send_buffer, bool same_host) noexcept {
    if (!drain(send_buffer, same_host)) {
        const std::lock_guard guard(lock_);
        try {
            closing_.push_back({std::move(send_buffer), same_host, Clock::now() + limit_});
            if (closing_.size() > max_closing) closing_.pop_front();
            if (std::exchange(pause_, first_pause) != first_pause) timer_.start(pause_);
        } catch (const std::bad_alloc&) {
            // The peer then sees a plain disconnect.
        }
    }
    // NOLINTNEXTLINE(bugprone-use-after-move): a moved SendBuffer has no socket
    send_buffer.close();
}

void Linger::poll_sockets() noexcept {
    const std::lock_guard guard(lock_);
    const Clock::time_point now = Clock::now();
    closing_.remove_if([&](ClosingSocket& closing) {
        return drain(closing.send_buffer, closing.same_host) || now >= closing.deadline;
    });
    pause_ = std::min(pause_ * 2, longest_pause);
    if (!closing_.empty()) timer_.start(pause_);
}

}  // namespace dapple::soft::iwarp
