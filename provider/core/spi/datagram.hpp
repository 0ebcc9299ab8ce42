// The seam for datagrams, between a transport and the extension that offers them. A transport
// carries datagrams, and the messages by which their endpoints find each other; it neither reads
// those messages nor makes them reliable. The rules of transport.hpp hold here too.
#pragma once

#include "provider/core/spi/transport.hpp"

namespace dapple {

// Every receive of a datagram leaves this much in front, for InfiniBand's routing header.
inline constexpr uint32_t routing_header_size = 40;

// Names an endpoint within its IA. The key is random, so that a late datagram does not reach the
// next holder of the number.
struct Mailbox {
    uint32_t number = 0;
    uint32_t key = 0;
};

// Where a datagram goes: a mailbox, and the way to its IA.
class Destination : public Interface {};

// The queues of one datagram endpoint. ReceiveResult::length is that of the payload alone.
class DatagramQueues : public Interface {
public:
    virtual Mailbox mailbox() const noexcept = 0;

    // As Channel's posts. Sends complete in order, and `to` lives until then.
    virtual DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept = 0;
    virtual DAT_RETURN post_send(Cookie& cookie, Segments segments,
                                 const Destination& to) noexcept = 0;
    // As Channel's.
    virtual void abort(CloseReason reason) noexcept = 0;
};

// A way to send messages to another IA.
class Route : public Interface {
public:
    virtual const Address& remote() const noexcept = 0;
    // False until DatagramOwner::on_ready().
    virtual bool ready() const noexcept { return true; }
    // Never calls the owner. A message that cannot be sent is as good as lost.
    virtual void send(Bytes message) noexcept = 0;
};

// The route by which a message came.
class ReturnRoute : public Route {
public:
    virtual std::unique_ptr<Destination> destination(Zone& zone, Mailbox mailbox) const = 0;
};

// Each of these may destroy any route.
class DatagramOwner {
public:
    // `qualifier` is that of the listener, if the message came to one.
    virtual void on_message(Bytes message, DAT_CONN_QUAL qualifier,
                            std::unique_ptr<ReturnRoute> back) = 0;
    // About the route that was dialled with `token`, which may be gone.
    virtual void on_ready(uint64_t token) noexcept = 0;
    virtual void on_failed(uint64_t token, CloseReason reason) noexcept = 0;
    // For an IA that is about to go: sends again the answers that are not known to have arrived.
    // False if there are none.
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
        // A reasonable time for a message and its answer.
        Clock::duration round_trip;
        // If not zero, a route takes one message only. A dialled one repeats it by itself, for at
        // most this long, until the route back has been given its own.
        Clock::duration repeats_for;
    };

    virtual Traits traits() const noexcept = 0;
    // Before anything else.
    virtual void attach(DatagramOwner& owner) noexcept = 0;

    virtual std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) = 0;
    // A route to the IA that listens there. `to.private_data` is not used.
    virtual std::unique_ptr<Route> dial(const ConnectSpec& to, uint64_t token) = 0;
};

}  // namespace dapple
