// An IA's thread, which serves descriptors and timers, and the control lock that it shares with
// every DAT call other than posts, dequeues and waits.
//
// Handlers run under the control lock. Watches and Timers are created and destroyed under it too,
// so a handler never runs for a dead object. A handler may destroy its own Watch or Timer as its
// last act. Their other methods may be called from any thread, under any lock, and never allocate.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mutex.hpp"
#include "provider/core/sys/spin_lock.hpp"
#include "provider/core/sys/thread.hpp"

namespace dapple {

class Timer;
class Watch;

class Reactor : NonCopyable {
public:
    Reactor();
    ~Reactor();

    // Starts the thread, which first runs `prologue`, and last `epilogue`. Returns after the
    // former.
    void start(const std::function<void()>& prologue, std::function<void()> epilogue);
    // Joins the thread. The control lock must not be held.
    void stop() noexcept;

    // The control lock.
    void lock() noexcept;
    bool try_lock() noexcept { return control_.try_lock(); }
    void unlock() noexcept { control_.unlock(); }

private:
    friend class Timer;
    friend class Watch;
    using Schedule = std::multimap<Clock::time_point, Timer*>;

    // An event already fetched for a destroyed Watch carries a generation that has passed.
    struct Slot {
        Watch* watch = nullptr;
        uint32_t generation = just_below_wrap<uint32_t>;
        uint32_t next_free = 0;
    };

    void run() noexcept;
    void dispatch(uint64_t token, uint32_t events);
    void fire_timers();
    void set_alarm(Clock::time_point when) noexcept;

    Mutex control_{LockRank::control};
    std::atomic<uint32_t> control_waiters_{0};
    Descriptor epoll_;
    std::vector<Slot> slots_;  // slot 0 is the alarm's, and ends the free list
    uint32_t first_free_ = 0;

    SpinLock schedule_lock_{LockRank::timers};
    Schedule schedule_;
    Descriptor alarm_;
    Clock::time_point alarm_time_ = Clock::time_point::max();
    bool stopping_ = false;

    Thread thread_;
};

// Level-triggered interest in one descriptor. Its owner serialises set() and clear().
class Watch : NonCopyable {
public:
    using Handler = std::function<void(uint32_t epoll_events)>;

    Watch(Reactor& reactor, Handler handler);
    ~Watch();

    // No events is the same as clear(). False, with errno set, if the kernel refuses.
    [[nodiscard]] bool set(int descriptor, uint32_t epoll_events) noexcept;
    // Call before closing the descriptor. The handler may still run once more.
    void clear() noexcept;

private:
    friend class Reactor;

    Reactor& reactor_;
    Handler handler_;
    uint64_t token_;
    int descriptor_ = -1;
    uint32_t events_ = 0;
};

// Fires once per start(). With no delay, it hands work to the reactor's thread.
class Timer : NonCopyable {
public:
    Timer(Reactor& reactor, std::function<void()> handler);
    ~Timer() { cancel(); }

    // Replaces any earlier start.
    void start(Clock::duration delay = {}) noexcept;
    // Without the control lock, the handler may still run once more.
    void cancel() noexcept;

private:
    friend class Reactor;

    Reactor& reactor_;
    std::function<void()> handler_;
    Reactor::Schedule::node_type idle_node_;  // empty while scheduled
    Reactor::Schedule::iterator position_;
};

}  // namespace dapple
