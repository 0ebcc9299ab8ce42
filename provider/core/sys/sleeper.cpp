#include "provider/core/sys/sleeper.hpp"

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#if DAPPLE_SANITIZED && !DAPPLE_TSAN
#include <sanitizer/asan_interface.h>
#endif

namespace dapple {

using namespace std::chrono_literals;

Clock::time_point deadline_after(DAT_TIMEOUT microseconds) noexcept {
    if (microseconds == DAT_TIMEOUT_INFINITE) return Clock::time_point::max();
    return Clock::now() + std::chrono::microseconds(microseconds);
}

Descriptor open_eventfd() noexcept {
    return Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
}

// This and wake() make raw system calls, because callers hold locks and read() and write() are
// cancellation points.
void clear_eventfd(int descriptor) noexcept {
    eventfd_t count = 0;
    syscall(SYS_read, descriptor, &count, sizeof count);
}

void Sleeper::wake(int wake_fd) noexcept {
    const eventfd_t one = 1;
    if (wake_fd >= 0) syscall(SYS_write, wake_fd, &one, sizeof one);
}

WakePool::WakePool() = default;

void WakePool::reserve() noexcept { const Sleeper borrows_and_returns_one(*this); }

Sleeper::Sleeper(WakePool& pool) noexcept : pool_(pool) {
    {
        const std::lock_guard guard(pool.lock_);
        if (!pool.idle_.empty()) {
            borrowed_.splice(borrowed_.end(), pool.idle_, pool.idle_.begin());
            return;
        }
    }
    try {
        if (Descriptor fresh = open_eventfd()) borrowed_.push_back(std::move(fresh));
    } catch (const std::bad_alloc&) {
        return;
    }
}

Sleeper::~Sleeper() {
    const std::lock_guard guard(pool_.lock_);
    pool_.idle_.splice(pool_.idle_.begin(), borrowed_);
}

Sleeper::Outcome Sleeper::sleep(std::span<pollfd> descriptors, Clock::time_point deadline) const {
    descriptors[0] = {.fd = wake_fd(), .events = POLLIN, .revents = 0};
    const bool endless = deadline == Clock::time_point::max() && wake_fd() >= 0;
    timespec limit{};
    if (!endless) {
        Clock::duration left = deadline - Clock::now();
        if (left <= 0ns) return Outcome::expired;
        if (wake_fd() < 0) left = std::min<Clock::duration>(left, 1ms);
        limit = {.tv_sec = left / 1s, .tv_nsec = (left % 1s) / 1ns};
    }
#if DAPPLE_SANITIZED && !DAPPLE_TSAN
    // AddressSanitizer does not see a cancellation unwind, and would keep these frames poisoned.
    __asan_handle_no_return();
#endif
    if (ppoll(descriptors.data(), descriptors.size(), endless ? nullptr : &limit, nullptr) < 0) {
        return errno == EINTR ? Outcome::interrupted : Outcome::woken;
    }
    if (descriptors[0].revents != 0) clear_eventfd(wake_fd());
    return Outcome::woken;
}

}  // namespace dapple
