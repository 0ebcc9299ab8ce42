// The exchange of messages for one connection, or for one connect of a datagram endpoint. It runs
// over a TCP socket (scm) or over datagrams (ucm), always under the control lock.
#pragma once

#include "provider/core/spi/transport.hpp"
#include "provider/openib_common/message.hpp"

namespace dapple::verbs::cm {

// Any of these methods may destroy the Handshake.
class HandshakeOwner {
public:
    // The owner answers before it returns, with confirm() or by giving up.
    virtual void on_reply(const Message& reply) noexcept = 0;
    virtual void on_confirmed() noexcept = 0;
    // The handshake is over, and was never confirmed.
    virtual void on_failed(CloseReason reason, Bytes reject_data) noexcept = 0;
    // The peer has asked to disconnect, has answered our request to, or is gone.
    virtual void on_disconnected() noexcept = 0;

protected:
    ~HandshakeOwner() = default;
};

// No method calls the owner. Destroying a handshake refuses, withdraws or disconnects, whichever
// is due. It fills in the operation and the addressing of the messages that it is given.
class Handshake : public Interface {
public:
    // The addresses of the two IAs, with the ports of the socket if there is one.
    virtual Address local() const noexcept = 0;
    virtual const Address& remote() const noexcept = 0;
    // Returns remote() as the peer's own dat_ia_query gives it.
    virtual Address remote_ia() const noexcept = 0;

    // ---- The active side
    virtual void request(HandshakeOwner& owner, const Message& request) noexcept = 0;
    virtual void confirm() noexcept = 0;

    // ---- The passive side. accept() returns false if the requester is known to be gone.
    virtual bool accept(HandshakeOwner& owner, const Message& reply) noexcept = 0;
    virtual void reject(Bytes private_data) noexcept = 0;

    // Asks to disconnect, or answers the peer's request. Returns false if no answer will come.
    virtual bool disconnect() noexcept = 0;
};

// Takes a request that has reached a listener, and the passive side of its handshake.
using RequestHandler = std::function<void(std::unique_ptr<Handshake>, const Message& request)>;

}  // namespace dapple::verbs::cm
