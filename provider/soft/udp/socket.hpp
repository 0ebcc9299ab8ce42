// A UDP socket that the reactor reads. Every method but send() needs the control lock.
#pragma once

#include <sys/uio.h>

#include "provider/soft/udp/packet.hpp"

namespace dapple::soft::udp {

class Socket;

// Another IA, and the socket that reaches it.
struct Peer {
    void send_message(Incarnation from, DAT_CONN_QUAL qualifier, Bytes message) const noexcept;

    const Socket* socket = nullptr;
    Address address;  // with its port
    Incarnation incarnation = 0;
};

class Socket : NonCopyable {
public:
    using Handler = std::function<void(Bytes packet, const Socket& socket, const Address& sender)>;

    // The port is chosen from the owner's range.
    Socket(TransportOwner& owner, const Address& local, Handler handler);

    const Address& address() const noexcept { return address_; }  // with its port

    // Never blocks, and is not a cancellation point. Returns false if the kernel refused the
    // packet.
    bool send(const Address& to, std::span<const iovec> pieces) const noexcept;
    // Waits for input and handles it, for use when the reactor is not running.
    void serve(std::chrono::milliseconds timeout);

private:
    void receive();
    void count_drops() noexcept;

    TransportOwner& owner_;
    const Handler handler_;
    Descriptor descriptor_;
    const Address address_;
    uint32_t drops_ = 0;
    Watch watch_;
};

inline iovec piece_of(Bytes bytes) noexcept {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace dapple::soft::udp
