// A one-shot timer that an epoll set can watch.
#pragma once

#include <sys/timerfd.h>

#include "provider/core/sys/descriptor.hpp"

namespace dapple {

// Throws Failure.
inline Descriptor open_timerfd() {
    return checked(Descriptor::open([] { return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); }),
                   "create a timer");
}

// Clock::time_point::max() stops the timer. Setting it also clears an expiry, so it is never read.
inline void set_timerfd(const Descriptor& timer, Clock::time_point when) noexcept {
    itimerspec setting{};
    if (when != Clock::time_point::max()) {
        const auto seconds = std::chrono::floor<std::chrono::seconds>(when);
        setting.it_value = {.tv_sec = seconds.time_since_epoch().count(),
                            .tv_nsec = std::chrono::nanoseconds(when - seconds).count()};
    }
    timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace dapple
