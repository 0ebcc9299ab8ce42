// Finds the UDP port of the IA that listens on a qualifier, by asking the listener itself. A
// listener therefore needs no extra socket for datagrams, and is reachable for them exactly when it
// is for connections. Everything here runs under the control lock.
#pragma once

#include <list>
#include <map>
#include <set>

#include "provider/soft/udp/socket.hpp"

namespace dapple::soft::udp {

class PortMapper : NonCopyable {
public:
    // Returns the local socket that can reach an address.
    using SocketChooser = std::function<const Socket&(const Address&)>;

    PortMapper(TransportOwner& owner, Transport& transport, SocketChooser choose_socket);

    // Connects that are made together share one lookup.
    std::unique_ptr<Route> dial(const ConnectSpec& to, Incarnation from, DatagramOwner& owner,
                                uint64_t token);

private:
    class Lookup;
    class DialledRoute;
    using Target = std::pair<std::string, DAT_CONN_QUAL>;

    void start_lookups() noexcept;

    Reactor& reactor_;
    Transport& transport_;
    const SocketChooser choose_socket_;
    const Clock::duration time_limit_;
    // A connect joins only a lookup that has not begun, so that it never gets a stale answer.
    std::map<Target, std::weak_ptr<Lookup>> joinable_;
    std::list<Lookup*> queue_;  // the lookups in joinable_, oldest first
    std::set<Target> running_;
    Timer start_;
};

}  // namespace dapple::soft::udp
