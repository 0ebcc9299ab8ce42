// Library threads.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

namespace dapple {

// Identifies the calling thread among those that live. It is a multiple of 8.
inline uintptr_t current_thread() noexcept {
#if defined(__x86_64__) || defined(__aarch64__)
    return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
#else
    return static_cast<uintptr_t>(pthread_self());
#endif
}

// This is not a std::thread because that cannot be given a stack size. The destructor joins it.
class Thread {
public:
    Thread() = default;
    Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
    Thread& operator=(Thread&& other) noexcept {
        join();
        handle_ = std::exchange(other.handle_, std::nullopt);
        return *this;
    }
    ~Thread() { join(); }

    bool joinable() const noexcept { return handle_.has_value(); }
    bool is_current() const noexcept;
    // Each of these does nothing unless the thread is joinable.
    void join() noexcept;
    void detach() noexcept;

private:
    friend Thread start_thread(const char* name, std::function<void()> body);

    std::optional<pthread_t> handle_;
};

// Starts a thread with every asynchronous signal blocked, so that the program's signals go to its
// own threads, and with at most 8 MiB of stack whatever `ulimit -s` is. Throws Failure.
Thread start_thread(const char* name, std::function<void()> body);

// The kernel's number for the calling thread. glibc has gettid() only since 2.30.
pid_t kernel_thread_id() noexcept;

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
