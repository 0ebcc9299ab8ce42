// Keeps a closed connection's socket open until its last bytes are delivered. Closing a socket that
// has or later gets input resets the connection and destroys undelivered output, so the socket
// waits here, discarding input, until the peer's kernel has everything.
#pragma once

#include <list>
#include <mutex>

#include "provider/core/sys/mutex.hpp"
#include "provider/soft/iwarp/send_buffer.hpp"

namespace dapple::soft::iwarp {

// A Linger is created and destroyed under the control lock.
class Linger : NonCopyable {
public:
    Linger(Reactor& reactor, Clock::duration limit);
    ~Linger();

    // Takes over the socket, and closes it now if all its output is delivered. May be called from
    // any thread, under any lock.
    void close(SendBuffer& send_buffer, bool same_host) noexcept;

private:
    struct ClosingSocket {
        SendBuffer send_buffer;
        bool same_host;
        Clock::time_point deadline;
    };

    // Beyond this many, the oldest socket is closed at once.
    static constexpr size_t max_closing = 256;

    void poll_sockets() noexcept;

    const Clock::duration limit_;
    // Taken after an endpoint's lock, and before the timer's and the descriptors'.
    Mutex lock_{LockRank::link};
    std::list<ClosingSocket> closing_;
    Clock::duration pause_{};
    // Acknowledgements raise no epoll event, so the sockets are polled.
    Timer timer_;
};

}  // namespace dapple::soft::iwarp
