#include "provider/soft/udp/socket.hpp"

#include <linux/sock_diag.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dat/common/status.hpp"

namespace dapple::soft::udp {

void Peer::send_message(Incarnation from, DAT_CONN_QUAL qualifier, Bytes message) const noexcept {
    const Packet packet{Packet::Kind::message, incarnation, {}, from, qualifier};
    Packet::Header header;
    socket->send(address, std::array{piece_of(packet.encode(header)), piece_of(message)});
}

Socket::Socket(TransportOwner& owner, const Address& local, Handler handler)
    : owner_(owner),
      handler_(std::move(handler)),
      descriptor_(checked(open_udp_socket(local.family()), "create a UDP socket")),
      address_(owner.ports.bind(descriptor_.get(), local)),
      watch_(owner.reactor, [this](uint32_t) { receive(); }) {
    // One socket takes every endpoint's bursts. The kernel lowers this to net.core.[rw]mem_max.
    constexpr int room = 4 << 20;
    for (const int option : {SO_RCVBUF, SO_SNDBUF}) {
        setsockopt(descriptor_.get(), SOL_SOCKET, option, &room, sizeof room);
    }
    if (!watch_.set(descriptor_.get(), EPOLLIN)) fail_errno("watch a UDP socket");
}

bool Socket::send(const Address& to, std::span<const iovec> pieces) const noexcept {
    msghdr message{};
    message.msg_name = const_cast<sockaddr*>(to.get());
    message.msg_namelen = to.size();
    message.msg_iov = const_cast<iovec*>(pieces.data());
    message.msg_iovlen = pieces.size();
    return syscall(SYS_sendmsg, descriptor_.get(), &message, 0) >= 0;
}

void Socket::serve(std::chrono::milliseconds timeout) {
    pollfd input{.fd = descriptor_.get(), .events = POLLIN, .revents = 0};
    if (poll(&input, 1, static_cast<int>(timeout.count())) > 0) receive();
}

void Socket::receive() {
    // The loop is bounded, so that a flood does not keep other threads from the control lock.
    constexpr int max_packets = 64;
    // The kernel drops packets only when the socket is full, so drops are counted only after this
    // many in a row.
    constexpr int backlog = 8;
    // The spare byte makes a truncated packet still too long to be accepted.
    std::array<std::byte, Packet::longest_header + mtu + 1> buffer;
    for (int count = 0; count < max_packets; ++count) {
        Address sender;
        socklen_t size = sizeof sender;
        const ssize_t length =
            recvfrom(descriptor_.get(), buffer.data(), buffer.size(), 0, sender.get(), &size);
        if (length < 0) return;
        if (count == backlog) count_drops();
        handler_(Bytes(buffer).first(length), *this, sender);
    }
}

void Socket::count_drops() noexcept {
    std::array<uint32_t, SK_MEMINFO_VARS> meminfo{};
    socklen_t size = sizeof meminfo;
    if (getsockopt(descriptor_.get(), SOL_SOCKET, SO_MEMINFO, meminfo.data(), &size) != 0) return;
    const uint32_t drops = meminfo[SK_MEMINFO_DROPS];
    owner_.traffic.add(TrafficCounter::socket_drops, drops - std::exchange(drops_, drops));
}

}  // namespace dapple::soft::udp
