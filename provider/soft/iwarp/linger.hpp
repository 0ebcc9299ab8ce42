// Sees a closed connection's last bytes to the peer. Closing a socket that has or gets input resets
// the connection and destroys what it had not delivered, so such a socket waits here, discarding
// input, until the peer's kernel has everything.
#pragma once

#include <list>
#include <mutex>

#include "provider/soft/iwarp/outbox.hpp"

namespace dapple::soft::iwarp {

// Created and destroyed under the control lock.
class Linger : NonCopyable {
public:
    Linger(Reactor& reactor, Clock::duration limit);
    ~Linger();

    // Takes the socket, and closes it now if nothing is owed. From any thread, under any lock.
    void close(Outbox& outbox, bool same_host) noexcept;

private:
    struct Leaver {
        Outbox outbox;
        bool same_host;
        Clock::time_point deadline;
    };

    // Past this, the oldest goes.
    static constexpr size_t most_leavers = 256;

    void tend() noexcept;

    const Clock::duration limit_;
    std::mutex lock_;  // inside an endpoint's; the timer's and the descriptors' are inside it
    std::list<Leaver> leavers_;
    Clock::duration pause_{};
    // Acknowledgements raise no epoll event, so the sockets are polled.
    Timer timer_;
};

}  // namespace dapple::soft::iwarp
