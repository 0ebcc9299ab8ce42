// The safety net under guarantee 10: a periodic check of the connections that count on someone's
// next call. It runs only while there are any, so an idle process has no timer (guarantee 9).
#pragma once

#include <optional>

#include "provider/soft/progress/threads.hpp"

namespace dapple::soft {

// A consumer that polled this recently counts as polling. With the watchdog's period, that limits
// to 1 ms the time for which anything waits on a consumer that has left.
inline constexpr auto poll_grace = std::chrono::microseconds(200);

class Watchdog : NonCopyable {
public:
    class Client : public ListNode {
    public:
        // Runs under the watchdog's lock, so it must not wait for the endpoint's.
        virtual void review(Clock::time_point now) noexcept = 0;
        // The process is exiting. Runs with no lock but the control lock.
        virtual void flush_before_exit() noexcept = 0;

    protected:
        ~Client() = default;
    };

    explicit Watchdog(ProgressThreads& threads) noexcept : threads_(threads) {}

    // Every watchdog on a host ticks at the same moments, so that processes which exchange messages
    // are interrupted together. Returns whether a peer's silence may be only that interruption.
    static bool is_ticking(Clock::time_point now) noexcept {
        return now.time_since_epoch() % period < usual_tick;
    }
    static constexpr Clock::duration usual_tick = std::chrono::microseconds(35);

    // Precedes the first add(), under the control lock. Throws Failure.
    void prepare();

    // Both are called under the client's endpoint's lock.
    void add(Client& client) noexcept;
    void remove(Client& client) noexcept;

    // Needs the control lock, which keeps the clients alive.
    void flush_before_exit() noexcept;

private:
    static constexpr Clock::duration period = std::chrono::milliseconds(1) - poll_grace;

    void tick() noexcept;
    void start_timer() noexcept;

    ProgressThreads& threads_;
    SpinLock lock_{LockRank::watchdog};
    IntrusiveList<Client> clients_;
    bool running_ = false;
    Descriptor timer_;
    std::optional<Task> task_;
};

}  // namespace dapple::soft
