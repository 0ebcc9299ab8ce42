// Library threads.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <thread>

namespace dapple {

// Identifies the calling thread among those that live. It is a multiple of 8.
inline uintptr_t current_thread() noexcept {
#if defined(__x86_64__) || defined(__aarch64__)
    return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
#else
    return static_cast<uintptr_t>(pthread_self());
#endif
}

// Starts a thread with every asynchronous signal blocked, so that the program's signals go to its
// own threads. Throws Failure.
std::thread start_thread(const char* name, std::function<void()> body);

// Where and how an IA's threads run, so that they get a processor while the consumer spins.
class ThreadPolicy {
public:
    // Reads DAPL_PROGRESS_CPUS and the calling thread's scheduling. Throws Failure.
    ThreadPolicy();

    // Each of the IA's threads calls this first.
    void apply() const noexcept;
    // Warns if the calling thread, by spinning, could keep those threads from running at all.
    void warn_if_starved() const;

private:
    std::optional<cpu_set_t> cpus_;
};

}  // namespace dapple
