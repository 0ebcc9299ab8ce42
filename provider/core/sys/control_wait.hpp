// How a holder of the control lock waits without holding up the IA's other connections. An
// endpoint's or an EVD's lock can be held for seconds by a thread in a page fault.
//
// A consumer's call releases the control lock while it waits, so what it holds by no Claim or Use
// may change meanwhile. Once data can move, the reactor waits only briefly, and tries again later.
#pragma once

#include <mutex>

#include "provider/core/sys/biased_lock.hpp"
#include "provider/core/sys/reactor.hpp"

namespace dapple {

// A thread that is merely busy releases a lock within this time.
inline constexpr Clock::duration brief_wait = std::chrono::microseconds(100);

// Releases the control lock for the length of a scope.
class ControlReleased : NonCopyable {
public:
    explicit ControlReleased(Reactor& control) noexcept : control_(control) { control_.unlock(); }
    ~ControlReleased() { control_.lock(); }

private:
    Reactor& control_;
};

// For a consumer's call. `done` is evaluated under the control lock.
template <typename Predicate>
void wait_until(Reactor& control, Predicate done) {
    for (Backoff backoff; !done();) {
        const ControlReleased released(control);
        backoff.pause();
    }
}

// For a consumer's call. Returns with both locks held.
[[nodiscard]] inline std::unique_lock<BiasedLock> wait_for_lock(Reactor& control,
                                                                BiasedLock& lock) noexcept {
    while (!lock.try_lock_for(brief_wait)) {
        control.unlock();
        lock.lock();
        // The control lock ranks first, so it can only be tried here.
        if (control.try_lock()) break;
        lock.unlock();
        control.lock();
    }
    return {lock, std::adopt_lock};
}

// For the handler of `timer`. If the result does not own the lock, the timer will fire again soon.
[[nodiscard]] inline std::unique_lock<BiasedLock> lock_or_retry(BiasedLock& lock,
                                                                Timer& timer) noexcept {
    if (lock.try_lock_for(brief_wait)) return {lock, std::adopt_lock};
    timer.start(std::chrono::milliseconds(5));
    return {};
}

}  // namespace dapple
