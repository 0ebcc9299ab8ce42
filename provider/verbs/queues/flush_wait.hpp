// The wait for a device to flush a queue pair, made so that it does not hold up the rest of the IA.
// The reactor polls on a timer, and a consumer's thread releases the control lock between polls.
// Every method is entered and left with the control lock.
#pragma once

#include <algorithm>

#include "provider/core/spi/transport.hpp"

namespace dapple::verbs {

class FlushWait : NonCopyable {
public:
    // This is how long a device gets to finish or flush its work. A healthy one takes microseconds.
    static constexpr std::chrono::milliseconds usual_timeout{1000};

    explicit FlushWait(Reactor& reactor) noexcept : reactor_(reactor) {}

    void start(Clock::duration timeout = usual_timeout) noexcept {
        last_change_ = started_ = Clock::now();
        timeout_ = timeout;
    }

    // Some devices never report their last receives, or the end of their use of an SRQ. The wait
    // for those is over once nothing has completed for this long.
    static constexpr std::chrono::milliseconds quiet_time{50};

    enum class Outcome : uint8_t { waiting, quiet, over };
    // Calls `collect`, which takes the completions of `owner` and returns whether all have come.
    template <typename Collect>
    Outcome poll(const ChannelOwner& owner, Collect&& collect) noexcept {
        // The clock is read first, so that the wait never ends without a poll after the timeout.
        const Clock::time_point now = Clock::now();
        if (collect() || now - started_ >= timeout_) return Outcome::over;
        const uint64_t finished = owner.requests.finished() + owner.receives.finished();
        if (std::exchange(finished_, finished) != finished) last_change_ = Clock::now();
        return now - last_change_ >= quiet_time ? Outcome::quiet : Outcome::waiting;
    }

    // Returns the delay before the reactor's next poll, which doubles as the wait goes on.
    Clock::duration poll_delay() const noexcept {
        using namespace std::chrono_literals;
        return std::clamp<Clock::duration>(Clock::now() - started_, 50us, 10ms);
    }

    // While this is true the reactor must not report the close. The consumer could free the
    // endpoint on that event, while its other thread is still in wait_unlocked().
    bool has_waiter() const noexcept { return has_waiter_; }

    // Calls `done` until it returns true, and releases the control lock in between.
    template <typename Done>
    void wait_unlocked(Done&& done) noexcept {
        // A second thread may be about to destroy the endpoint, so it lets the first finish its
        // call.
        for (Backoff backoff; has_waiter_;) pause_unlocked(backoff);
        has_waiter_ = true;
        for (Backoff backoff; !done();) pause_unlocked(backoff);
        has_waiter_ = false;
    }

private:
    void pause_unlocked(Backoff& backoff) noexcept {
        reactor_.unlock();
        backoff.pause();
        reactor_.lock();
    }

    Reactor& reactor_;
    Clock::time_point started_;
    Clock::duration timeout_{};
    Clock::time_point last_change_;
    uint64_t finished_ = 0;
    bool has_waiter_ = false;
};

}  // namespace dapple::verbs
