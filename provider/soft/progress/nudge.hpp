// Nudges, by which a Dapple peer wakes a progress thread for a connection whose socket no
// thread is watching (guarantee 10). A nudge is a UDP datagram that holds the connection's random
// token. One socket for each local address serves all the connections of an IA.
#pragma once

#include <list>
#include <unordered_map>

#include "provider/core/sys/port_range.hpp"
#include "provider/soft/link.hpp"
#include "provider/soft/progress/threads.hpp"

namespace dapple::soft {

// It is created, used and destroyed under the control lock, unless a method says otherwise.
class NudgeSockets : NonCopyable {
    class Socket;

public:
    NudgeSockets(ProgressThreads& threads, const PortRange& ports);
    ~NudgeSockets();

    // One connection's use of a socket.
    class Registration : NonCopyable {
    public:
        // A nudge submits `task` with Task::nudged. Throws Failure.
        Registration(NudgeSockets& sockets, const Address& local, Task& task);
        ~Registration();

        NudgeAddress address() const noexcept;
        // This needs no lock. A failed send is ignored, since the network may lose a nudge too.
        void send(const Address& peer, NudgeAddress to) const noexcept;

    private:
        std::shared_ptr<Socket> socket_;
        const uint64_t token_ = random_value<uint64_t>();
    };

private:
    std::shared_ptr<Socket> socket_at(const Address& local);

    ProgressThreads& threads_;
    const PortRange& ports_;
    std::list<std::weak_ptr<Socket>> sockets_;
};

}  // namespace dapple::soft
