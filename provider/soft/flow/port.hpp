// What a rail needs of its hardware: a UDP socket (udp_port.cpp) or a verbs UD queue pair (ud/).
// One port serves all of an IA's peers.
#pragma once

#include <memory>

#include "provider/soft/flow/protocol/packet.hpp"

namespace dapple::soft::flow {

// What a peer must know to send to a port. The handshake carries it.
struct PortAddress {
    enum class Kind : uint8_t { udp4 = 1, udp6 = 2, infiniband = 3, roce = 4 };

    Kind kind;
    std::array<std::byte, 16> host{};  // an IPv6 address, a mapped IPv4 one, or a GID
    uint16_t port = 0;                 // a UDP port, or a LID
    uint32_t queue_pair = 0;
    uint32_t queue_key = 0;
    uint16_t packet_size = 0;  // the longest that its link carries
    uint32_t buffer = 0;       // how many bytes of full packets it holds unread
};

class Port : public Interface {
public:
    // A peer's port, in the form that this one needs for sending to it.
    class Destination : public Interface {};

    class Receiver {
    public:
        // Takes consecutive packets from one sender, of `packet_size` bytes each but for the last.
        virtual void on_packets(Bytes packets, size_t packet_size, bool is_marked) noexcept = 0;
        // The destination's host says that no port is there. `packet` is the start of what was
        // sent.
        virtual void on_refused(Bytes packet) noexcept = 0;

    protected:
        ~Receiver() = default;
    };

    virtual const PortAddress& address() const noexcept = 0;
    virtual Checksum checksum() const noexcept = 0;

    // Runs under the control lock. `remote` is of this port's kind. Returns null, with errno set,
    // if it cannot be addressed. The result may be destroyed while packets to it are still going.
    virtual std::unique_ptr<Destination> resolve(const PortAddress& remote,
                                                 uint8_t type_of_service) = 0;

    // Any number of threads may call this at once. It never waits, and drops what it cannot send.
    // `packets` are as for Receiver::on_packets().
    virtual void send(const Destination& to, Bytes packets, size_t packet_size) noexcept = 0;

    // The caller serialises these two. receive() passes up a bounded amount, and returns true if
    // more may be waiting. `epoll_events` are those that woke the caller, if any did.
    virtual bool receive(Receiver& receiver, uint32_t epoll_events) noexcept = 0;
    // Sends one packet to the sender of those that on_packets() is being given.
    virtual void reply(Bytes packet) noexcept = 0;

    // It is watched edge-triggered for EPOLLIN.
    virtual int descriptor() const noexcept = 0;
    // Makes the next arrival raise an event on the descriptor. Returns false if input that is there
    // already would raise none. Any thread may call it.
    virtual bool arm() noexcept = 0;
};

}  // namespace dapple::soft::flow
