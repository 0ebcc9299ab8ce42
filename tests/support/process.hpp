// Waiting, threads and forked peers whose failures fail the test.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <type_traits>

#include "tests/support/check.hpp"

namespace dapple::test {

// How long a test waits for something that must happen. It is long, since only a failing test waits
// that long.
std::chrono::microseconds patience();

class Deadline {
public:
    explicit Deadline(std::chrono::microseconds allowed = patience())
        : end_(std::chrono::steady_clock::now() + allowed) {}
    bool passed() const { return std::chrono::steady_clock::now() > end_; }

private:
    std::chrono::steady_clock::time_point end_;
};

// These wait for a condition and make no DAT call. spin_until spins, and yields once the wait is
// long; sleep_until sleeps between checks.
void spin_until(const std::function<bool()>& condition, const char* what, Where where = {});
void sleep_until(const std::function<bool()>& condition, const char* what, Where where = {});
bool becomes_ready(int descriptor, short events = POLLIN,
                   std::chrono::microseconds within = patience());

// Leaves time for something that must not happen, or for the library to fall idle. A test must
// still pass if this returns too early.
void settle(std::chrono::milliseconds time = std::chrono::milliseconds(20));

// Keeps this thread to the nth of the processors that it may use, if there are so many.
void keep_to_processor(int nth);

// A failure in the thread ends the test at once, since the others may be waiting for it.
class Thread {
public:
    explicit Thread(std::function<void()> body);
    Thread(Thread&&) = default;
    ~Thread() { join(); }

    void join();

private:
    std::thread thread_;
};

// One end of a two-way pipe between processes.
class Channel {
public:
    explicit Channel(int socket = -1) : socket_(socket) {}
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    ~Channel();

    template <typename T>
    void put(const T& value, Where where = {}) {
        static_assert(std::is_trivially_copyable_v<T>);
        put_bytes(&value, sizeof value, where);
    }

    template <typename T>
    T get(Where where = {}) {
        T value{};
        get_bytes(&value, sizeof value, where);
        return value;
    }

    void notify(Where where = {}) { put('!', where); }
    void await(Where where = {}) { get<char>(where); }
    // Returns once the other side has called it too.
    void meet(Where where = {});
    // Whether get() would return, or fail, without waiting.
    bool readable() const;
    // Waits for that, with no deadline.
    void await_readable() const;

protected:
    int socket_;

private:
    void put_bytes(const void* bytes, size_t size, Where where) const;
    void get_bytes(void* bytes, size_t size, Where where) const;
};

// A forked process that runs `body` and exits. Make it before opening an IA: the sanitizers do not
// support a fork among threads. Its failure fails the test, at the latest in the destructor.
class Peer : public Channel {
public:
    explicit Peer(const std::function<void(Channel&)>& body, Where where = {});
    ~Peer() noexcept(false);

    pid_t pid() const { return pid_; }

    // Waits for the peer to exit, and checks that it passed.
    void join(Where where = {});
    // Each returns once the signal has taken effect.
    void kill(Where where = {});
    void stop(Where where = {});
    void resume() const;

private:
    int reap();

    pid_t pid_;
    Where made_at_;
};

// Collects what this process writes to a descriptor, such as STDERR_FILENO, while it lives.
class Capture {
public:
    explicit Capture(int descriptor);
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture();

    std::string text() const;

private:
    int descriptor_;
    int saved_;
    int file_;
};

}  // namespace dapple::test
