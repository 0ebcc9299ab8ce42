// The interface between a transport's datagrams and the UD extension. A transport carries
// datagrams. To resolve their endpoints' addresses, it either carries the extension's control
// messages, which it neither reads nor makes reliable (DatagramPort), or has a handshake of its own
// (DatagramResolver). The rules of transport.hpp hold here too.
#pragma once

#include "provider/core/spi/transport.hpp"

namespace dapple {

// Every receive of a datagram leaves this much in front, for InfiniBand's routing header.
inline constexpr uint32_t routing_header_size = 40;

// Names a UD endpoint within its IA, as a QP number and Q_Key do. Where the wire allows, the key is
// random, so that a late datagram does not reach the next holder of the number.
struct Mailbox {
    uint32_t number = 0;
    uint32_t key = 0;
};

// A datagram's destination: a Mailbox, and the address handle or socket address of its IA.
class Destination : public Interface {};

// The queues of one datagram endpoint. ReceiveResult::length is that of the payload alone.
class DatagramQueues : public Interface {
public:
    virtual Mailbox mailbox() const noexcept = 0;

    // These follow the rules of Channel's posts. Sends complete in order, and `to` lives until
    // then.
    virtual DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept = 0;
    virtual DAT_RETURN post_send(Cookie& cookie, Segments segments,
                                 const Destination& to) noexcept = 0;
    // Behaves as Channel::abort() does.
    virtual void abort(CloseReason reason) noexcept = 0;
    // Behaves as Channel::await_closed() does.
    virtual void await_closed() noexcept {}
};

// A path for control messages to another IA.
class Route : public Interface {
public:
    virtual const Address& remote() const noexcept = 0;
    // Returns false until DatagramOwner::on_ready() has been called.
    virtual bool ready() const noexcept { return true; }
    // Never calls the owner. A message that cannot be sent is dropped.
    virtual void send(Bytes message) noexcept = 0;
};

// The route back to the sender of a control message.
class ReturnRoute : public Route {
public:
    virtual std::unique_ptr<Destination> destination(Zone& zone, Mailbox mailbox) const = 0;
};

// The receiver of control messages. Any of its methods may destroy any route.
class DatagramOwner {
public:
    // `qualifier` is that of the listener, if the message came to one.
    virtual void on_message(Bytes message, DAT_CONN_QUAL qualifier,
                            std::unique_ptr<ReturnRoute> back) = 0;
    // These report on the route that was dialled with `token`, which may have been destroyed since.
    virtual void on_ready(uint64_t token) noexcept = 0;
    virtual void on_failed(uint64_t token, CloseReason reason) noexcept = 0;
    // Called as the IA closes, to resend the replies that are not known to have arrived. Returns
    // false if there are none.
    virtual bool repeat_answers() noexcept = 0;

protected:
    ~DatagramOwner() = default;
};

// The datagram side of a transport. Whatever listens for connections listens for messages too.
class DatagramPort : public Interface {
public:
    struct Traits {
        uint32_t mtu;
        uint32_t message_size;
        // The time to allow for a control message and its reply.
        Clock::duration round_trip;
        // If this is not zero, a route carries only one message. A dialled route retransmits that
        // message by itself, for at most this long, until a reply is sent on the return route.
        Clock::duration repeats_for;
    };

    virtual Traits traits() const noexcept = 0;
    // Must be called before the methods below.
    virtual void attach(DatagramOwner& owner) noexcept = 0;

    virtual std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) = 0;
    // Returns a route to the IA that listens at `to`. `to.private_data` is not used.
    virtual std::unique_ptr<Route> dial(const ConnectSpec& to, uint64_t token) = 0;
};

// ---- Transports with a handshake of their own

struct ResolvedPeer {
    Address address;  // its IA's
    uint32_t number;  // of its Mailbox
    std::unique_ptr<Destination> destination;
};

// Gets one of these calls for each Resolution, and may destroy the Resolution in it.
class ResolutionOwner {
public:
    // The private data is the peer's, on either side.
    virtual void resolved(ResolvedPeer peer, Bytes private_data) noexcept = 0;
    virtual void failed(CloseReason reason, Bytes reject_data) noexcept = 0;

protected:
    ~ResolutionOwner() = default;
};

struct ResolutionSpec {
    ResolutionOwner& owner;
    Zone& zone;
    Mailbox mailbox;
};

// One connect or accept of a datagram endpoint. Destroying it gives the attempt up.
class Resolution : public Interface {
public:
    // Sends the request or the reply. It never calls the owner.
    virtual void start() noexcept = 0;
};

// Requests arrive at the transport's ordinary listeners, with the service type of datagrams.
class DatagramResolver : public Interface {
public:
    virtual uint32_t mtu() const noexcept = 0;
    virtual std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) = 0;
    virtual std::unique_ptr<Resolution> connect(const ResolutionSpec& spec,
                                                const ConnectSpec& to) = 0;
    // This takes the place of ConnectRequest::accept(), and has its rules.
    virtual std::unique_ptr<Resolution> accept(const ResolutionSpec& spec, ConnectRequest& request,
                                               Bytes private_data) = 0;
};

}  // namespace dapple
