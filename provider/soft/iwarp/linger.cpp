#include "provider/soft/iwarp/linger.hpp"

#include <algorithm>
#include <cerrno>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

constexpr Clock::duration first_pause = std::chrono::milliseconds(1);
constexpr Clock::duration longest_pause = std::chrono::milliseconds(100);

// True once there is nothing more to wait for.
bool settle(Outbox& outbox, bool same_host) noexcept {
    const bool flushed = outbox.flush();
    const ssize_t input = tcp::discard(outbox.socket());
    // A peer that has closed reads no more.
    if (outbox.error() != 0 || (input <= 0 && input != -EAGAIN)) return true;
    return flushed && tcp::delivered(outbox.socket(), same_host);
}

}  // namespace

Linger::Linger(Reactor& reactor, Clock::duration limit)
    : limit_(limit), timer_(reactor, [this] { tend(); }) {}

// From here the kernel carries on alone, as long as no input provokes a reset.
Linger::~Linger() {
    for (Leaver& leaver : leavers_) settle(leaver.outbox, leaver.same_host);
}

void Linger::close(Outbox& outbox, bool same_host) noexcept {
    if (!settle(outbox, same_host)) {
        const std::lock_guard guard(lock_);
        try {
            leavers_.push_back({std::move(outbox), same_host, Clock::now() + limit_});
            if (leavers_.size() > most_leavers) leavers_.pop_front();
            if (std::exchange(pause_, first_pause) != first_pause) timer_.start(pause_);
        } catch (const std::bad_alloc&) {
            // The peer then sees a plain disconnect.
        }
    }
    outbox.close();  // NOLINT(bugprone-use-after-move): a moved outbox is one without a socket
}

void Linger::tend() noexcept {
    const std::lock_guard guard(lock_);
    const Clock::time_point now = Clock::now();
    leavers_.remove_if([&](Leaver& leaver) {
        return settle(leaver.outbox, leaver.same_host) || now >= leaver.deadline;
    });
    pause_ = std::min(pause_ * 2, longest_pause);
    if (!leavers_.empty()) timer_.start(pause_);
}

}  // namespace dapple::soft::iwarp
