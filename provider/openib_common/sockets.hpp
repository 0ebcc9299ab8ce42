// scm's handshake, which has a TCP connection to itself. ucm uses it too, for a peer that is named
// by its IP address. Everything runs under the control lock.
#pragma once

#include "provider/core/spi/pending_handshakes.hpp"
#include "provider/openib_common/handshake.hpp"

namespace dapple::verbs::cm {

class Sockets : NonCopyable {
public:
    // `own` is the IP address that peers are told, if the IA has one. `routed_gid` is the port's.
    Sockets(TransportOwner& owner, const std::optional<Address>& own,
            const std::optional<Gid>& routed_gid);

    std::unique_ptr<Handshake> dial(const ConnectSpec& to);
    // Returns null if the qualifier is in use at that address.
    std::unique_ptr<Listener> listen(const Address& at, DAT_CONN_QUAL qualifier,
                                     const RequestHandler& handler);

private:
    class SocketHandshake;
    class SocketReader;

    // A TCP connection between two ports' own addresses shows that IP routes between them.
    std::optional<Gid> routed_gid_for(int socket) const noexcept;

    TransportOwner& owner_;
    const std::optional<Address> own_;
    const std::optional<Gid> routed_gid_;
    const Clock::duration grace_;
    const Clock::duration message_timeout_;
    PendingHandshakes pending_;
};

}  // namespace dapple::verbs::cm
