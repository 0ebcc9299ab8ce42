// A DAT call that is held in a page fault, with the lock that it has taken.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/scenario.hpp"

namespace dapple::test {

// Makes a call on another thread with one argument in a page whose fault lasts until finish().
class FaultingCall {
public:
    explicit FaultingCall(const std::function<void(void* argument)>& call) {
        faulted_ = released_ = false;
        page_ = mmap(nullptr, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        std::signal(SIGSEGV, [](int) {
            std::signal(SIGSEGV, SIG_DFL);
            for (faulted_ = true; !released_;) poll(nullptr, 0, 1);
        });
        thread_.emplace([this, call] { call(page_); });
        sleep_until([] { return faulted_.load(); }, "the fault");
    }
    ~FaultingCall() { finish(); }

    void finish() {
        mprotect(page_, getpagesize(), PROT_READ | PROT_WRITE);
        released_ = true;
        thread_.reset();
    }

private:
    static inline std::atomic<bool> faulted_;
    static inline std::atomic<bool> released_;
    void* page_;
    std::optional<Thread> thread_;
};

inline FaultingCall hold_lock(const Endpoint& endpoint) {
    return FaultingCall([handle = endpoint.handle](void* segment) {
        CHECK_OK(dat_ep_post_recv(handle, 1, static_cast<DAT_LMR_TRIPLET*>(segment), cookie(0),
                                  DAT_COMPLETION_DEFAULT_FLAG));
    });
}

}  // namespace dapple::test
