// A progress thread names itself as it starts, and between rounds of work waits in epoll_wait with
// no timeout. This file replaces both functions with ones that do not return while the threads are
// paused.
#include "tests/support/paused_progress.hpp"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include <atomic>
#include <string_view>
#include <thread>

#include "tests/support/process.hpp"

namespace dapple::test {
namespace {

// Relaxed accesses with fences order these, because ThreadSanitizer would take stronger accesses
// for synchronisation between the library's threads, and miss races.
std::atomic<bool> paused;
std::atomic<int> running_threads;
std::atomic<bool> has_seen_a_thread;
constexpr auto relaxed = std::memory_order_relaxed;

// Counts the calling thread in running_threads, whenever it is outside those two functions.
class ProgressThread {
public:
    // A destructor would do this too, but registering it allocates, and a thread that starts late
    // would do that while a test counts allocations.
    void stop_at_exit() {
        static const pthread_key_t key = [] {
            pthread_key_t made{};
            pthread_key_create(&made,
                               [](void* self) { static_cast<ProgressThread*>(self)->stop(); });
            return made;
        }();
        pthread_setspecific(key, this);
        has_seen_a_thread.store(true, relaxed);
    }

    void stop() {
        if (std::exchange(is_running_, false)) running_threads.fetch_sub(1, relaxed);
    }

    void run_unless_paused() {
        for (;;) {
            is_running_ = true;
            running_threads.fetch_add(1, relaxed);
            std::atomic_thread_fence(std::memory_order_seq_cst);
            if (!paused.load(relaxed)) return;
            stop();
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    }

private:
    bool is_running_ = false;
};

thread_local ProgressThread this_thread;

}  // namespace

PausedProgress::PausedProgress() {
    sleep_until([] { return has_seen_a_thread.load(relaxed); }, "a progress thread to start");
    paused.store(true, relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    sleep_until([] { return running_threads.load(relaxed) == 0; }, "the progress threads to pause");
}

PausedProgress::~PausedProgress() { paused.store(false, relaxed); }

}  // namespace dapple::test

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-*)
// A sanitizer's own replacement, which must still see the call.
extern "C" [[gnu::weak]] int __interceptor_epoll_wait(int, epoll_event*, int, int);

extern "C" int epoll_wait(int epoll, epoll_event* events, int capacity, int timeout) {
    const auto wait = [&] {
        return __interceptor_epoll_wait != nullptr
                   ? __interceptor_epoll_wait(epoll, events, capacity, timeout)
                   : epoll_pwait(epoll, events, capacity, timeout, nullptr);
    };
    if (timeout >= 0) return wait();
    dapple::test::this_thread.stop_at_exit();
    dapple::test::this_thread.stop();
    const int count = wait();
    dapple::test::this_thread.run_unless_paused();
    return count;
}

// A thread that starts late may find work waiting, and do it before its first epoll_wait.
extern "C" int pthread_setname_np(pthread_t /*self*/, const char* name) noexcept {
    const int result = prctl(PR_SET_NAME, name);
    if (std::string_view(name) == "dapple-progress") {
        dapple::test::this_thread.stop_at_exit();
        dapple::test::this_thread.run_unless_paused();
    }
    return result == 0 ? 0 : errno;
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)
#pragma GCC visibility pop
