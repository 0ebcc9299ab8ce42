#include "provider/soft/flow/udp_port.hpp"

#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstring>

#include "provider/soft/flow/udp_socket.hpp"

namespace dapple::soft::flow {
namespace {

// RFC 4291, section 2.5.5.2.
constexpr size_t mapped_ipv4_offset = 12;

// A local address that no interface lists, such as 127.0.0.2, belongs to the loopback interface.
size_t mtu_at(const Address& local, int socket) {
    ifreq request{};
    std::string name = "lo";
    for (const InterfaceAddress& own : interface_addresses()) {
        if (own.address.same_host(local)) name = own.interface;
    }
    name.copy(request.ifr_name, sizeof request.ifr_name - 1);
    return ioctl(socket, SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : IP_MSS;
}

PortAddress describe(const UdpSocket& socket) {
    const Address& local = socket.address();
    const bool is_ipv4 = local.family() == AF_INET;
    PortAddress port{.kind = is_ipv4 ? PortAddress::Kind::udp4 : PortAddress::Kind::udp6,
                     .port = local.port()};
    if (is_ipv4) {
        const in_addr host = reinterpret_cast<const sockaddr_in*>(local.get())->sin_addr;
        port.host[mapped_ipv4_offset - 2] = port.host[mapped_ipv4_offset - 1] = std::byte{0xff};
        std::memcpy(&port.host[mapped_ipv4_offset], &host, sizeof host);
    } else {
        const in6_addr host = reinterpret_cast<const sockaddr_in6*>(local.get())->sin6_addr;
        std::memcpy(port.host.data(), &host, sizeof host);
    }
    const size_t headers = (is_ipv4 ? sizeof(iphdr) : sizeof(ip6_hdr)) + sizeof(udphdr);
    port.packet_size =
        std::clamp<size_t>(mtu_at(local, socket.descriptor()), smallest_packet_size + headers,
                           largest_packet_size + headers) -
        headers;
    // The kernel counts its own overhead against the buffer, about 800 bytes for each packet.
    port.buffer = socket.receive_buffer_size() / 5 * 3;
    return port;
}

class UdpPort final : public Port {
public:
    UdpPort(const PortRange& ports, const Address& local)
        : socket_(ports, local), address_(describe(socket_)) {
        socket_.prepare_for_data();
    }

    const PortAddress& address() const noexcept override { return address_; }
    // UDP's own 16-bit sum misses too much, and a device that offloads it hides errors in the host.
    Checksum checksum() const noexcept override { return Checksum::crc32c; }

    std::unique_ptr<Destination> resolve(const PortAddress& remote,
                                         uint8_t type_of_service) override {
        auto peer = std::make_unique<Peer>();
        peer->address = udp_address_of(remote).value_or(Address());
        peer->type_of_service = type_of_service;
        return peer;
    }
    void send(const Destination& to, Bytes packets, size_t packet_size) noexcept override {
        const auto& peer = static_cast<const Peer&>(to);
        socket_.send_segments(peer.address, packets, packet_size, peer.type_of_service);
    }

    bool receive(Receiver& receiver, uint32_t epoll_events) noexcept override {
        Relay relay(*this, receiver);
        return socket_.receive(relay, epoll_events);
    }
    void reply(Bytes packet) noexcept override { socket_.send(*sender_, packet); }

    int descriptor() const noexcept override { return socket_.descriptor(); }
    bool arm() noexcept override { return true; }

private:
    struct Peer final : Destination {
        Address address;
        uint8_t type_of_service = 0;
    };

    class Relay final : public UdpSocket::Receiver {
    public:
        Relay(UdpPort& port, Port::Receiver& receiver) noexcept
            : port_(port), receiver_(receiver) {}

        void on_datagram(const UdpSocket::Datagram& datagram) noexcept override {
            port_.sender_ = &datagram.from;
            receiver_.on_packets(datagram.bytes, datagram.segment_size, datagram.is_marked);
        }
        // The flow finds every other failure for itself, from the silence that follows.
        void on_error(int error, Bytes sent, const Address& /*to*/) noexcept override {
            if (error == ECONNREFUSED) receiver_.on_refused(sent);
        }

    private:
        UdpPort& port_;
        Port::Receiver& receiver_;
    };

    UdpSocket socket_;
    const PortAddress address_;
    const Address* sender_ = nullptr;
};

}  // namespace

std::unique_ptr<Port> open_udp_port(const PortRange& ports, const Address& local) {
    return std::make_unique<UdpPort>(ports, local);
}

std::optional<Address> udp_address_of(const PortAddress& port) noexcept {
    if (port.kind == PortAddress::Kind::udp4) {
        Address address = Address::wildcard(AF_INET).with_port(port.port);
        std::memcpy(&reinterpret_cast<sockaddr_in*>(address.get())->sin_addr,
                    &port.host[mapped_ipv4_offset], sizeof(in_addr));
        return address;
    }
    if (port.kind != PortAddress::Kind::udp6) return std::nullopt;
    Address address = Address::wildcard(AF_INET6).with_port(port.port);
    std::memcpy(&reinterpret_cast<sockaddr_in6*>(address.get())->sin6_addr, port.host.data(),
                sizeof(in6_addr));
    return address;
}

}  // namespace dapple::soft::flow
