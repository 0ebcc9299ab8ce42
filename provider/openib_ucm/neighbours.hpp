// Notices at once that a ucm peer on this host has gone, which no datagram would tell. Each IA
// listens on an abstract Unix socket, named by the random number in its messages, and never
// accepts. A peer connects to it, and the kernel ends that connection when the listener closes.
// Everything runs under the control lock.
#pragma once

#include <functional>
#include <map>

#include "provider/core/sys/reactor.hpp"

namespace dapple::verbs::ucm {

class Neighbours : NonCopyable {
public:
    Neighbours(Reactor& reactor, std::function<void(uint64_t presence)> on_gone);

    // Returns the number for Message::presence.
    uint64_t presence() const noexcept { return presence_; }
    // Does nothing for a peer on another host, or if it cannot watch. Keepalive finds those.
    void watch(uint64_t presence) noexcept;

private:
    struct Neighbour {
        Neighbour(Neighbours& all, uint64_t presence, Descriptor connected);

        Descriptor socket;
        Watch watch;
    };

    void on_hang_up(uint64_t presence) noexcept;

    Reactor& reactor_;
    const std::function<void(uint64_t)> on_gone_;
    const uint64_t presence_;
    Descriptor listener_;
    std::map<uint64_t, Neighbour> neighbours_;
};

}  // namespace dapple::verbs::ucm
