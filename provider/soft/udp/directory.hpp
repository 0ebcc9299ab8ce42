// Finds the UDP socket of the IA that listens on a qualifier, by asking the listener itself. So a
// listener costs no more for datagrams, and is reached, or absent, just as it is for connections.
// Under the control lock.
#pragma once

#include <list>
#include <map>
#include <set>

#include "provider/soft/udp/socket.hpp"

namespace dapple::soft::udp {

class Directory : NonCopyable {
public:
    // Gives the socket for an address.
    using SocketChooser = std::function<const Socket&(const Address&)>;

    Directory(TransportOwner& owner, Transport& transport, SocketChooser choose_socket);

    // Connects that are made together share one lookup.
    std::unique_ptr<Route> dial(const ConnectSpec& to, Incarnation from, DatagramOwner& owner,
                                uint64_t token);

private:
    class Lookup;
    class Dialled;
    using Target = std::pair<std::string, DAT_CONN_QUAL>;

    void start_lookups() noexcept;

    Reactor& reactor_;
    Transport& transport_;
    const SocketChooser choose_socket_;
    const Clock::duration time_limit_;
    // A connect joins only a lookup that has not begun, so its answer is never an older one.
    std::map<Target, std::weak_ptr<Lookup>> joinable_;
    std::list<Lookup*> queue_;  // the same, oldest first
    std::set<Target> under_way_;
    Timer start_;
};

}  // namespace dapple::soft::udp
