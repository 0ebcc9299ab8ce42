#include "provider/soft/iwarp/socket.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <string_view>

#include "dat/common/status.hpp"
#include "provider/core/sys/memcheck.hpp"

namespace dapple::soft::iwarp::tcp {
namespace {

ssize_t outcome(long result) noexcept { return result >= 0 ? result : -errno; }

ssize_t receive_flat(int socket, void* room, size_t size, int flags) noexcept {
    return outcome(
        syscall(SYS_recvfrom, socket, room, size, flags | MSG_DONTWAIT, nullptr, nullptr));
}

msghdr message_of(Spans spans) noexcept {
    msghdr message{};
    message.msg_iov = const_cast<iovec*>(spans.data());
    message.msg_iovlen = spans.size();
    return message;
}

}  // namespace

ssize_t send(int socket, Bytes bytes) noexcept {
    return outcome(syscall(SYS_sendto, socket, bytes.data(), bytes.size(),
                           MSG_NOSIGNAL | MSG_DONTWAIT, nullptr, 0));
}

ssize_t send(int socket, Spans spans) noexcept {
    const msghdr message = message_of(spans);
    return outcome(syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
}

ssize_t receive(int socket, std::span<std::byte> room) noexcept {
    return receive_flat(socket, room.data(), room.size(), 0);
}

ssize_t receive(int socket, Spans room) noexcept {
    msghdr message = message_of(room);
    return outcome(syscall(SYS_recvmsg, socket, &message, MSG_DONTWAIT));
}

ssize_t peek(int socket) noexcept {
    std::byte first{};
    return receive_flat(socket, &first, 1, MSG_PEEK);
}

ssize_t discard(int socket) noexcept {
    if (!memcheck::is_running()) return receive_flat(socket, nullptr, INT_MAX, MSG_TRUNC);

    // TCP stores nothing, but memcheck wants room for all that is asked for.
    static std::array<std::byte, size_t{64} * 1024> room;
    constexpr ssize_t largest_socket_buffer = ssize_t{64} << 20;
    ssize_t total = 0;
    while (total < largest_socket_buffer) {
        const ssize_t size = receive_flat(socket, room.data(), room.size(), MSG_TRUNC);
        if (size <= 0) return total != 0 ? total : size;
        total += size;
    }
    return total;
}

void choose_source(int socket, const Address& local, const Address& remote) {
    if (local.family() != remote.family() || local.is_wildcard()) return;
    if (local.is_loopback() && !remote.is_loopback()) return;
    if (local.is_link_local() && !remote.is_link_local()) return;
    // This leaves the choice of port to connect(), which can share one port among different peers.
    set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    const Address source = local.with_port(0);
    if (bind(socket, source.get(), source.size()) != 0) fail_errno("connect from the IA's address");
}

void limit_connect(int socket) noexcept { set_option(socket, IPPROTO_TCP, TCP_SYNCNT, 1); }

void tune(int socket, bool same_host) noexcept {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!same_host) return;
    // Within a host there is no congestion to control, and BBR's pacing only costs time. Reno is in
    // every kernel and needs no privilege.
    constexpr std::string_view algorithm = "reno";
    setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, algorithm.data(), algorithm.size());
}

void set_type_of_service(int socket, sa_family_t family, uint8_t type) noexcept {
    if (type == 0) return;
    if (family == AF_INET6) {
        set_option(socket, IPPROTO_IPV6, IPV6_TCLASS, type);
    } else {
        set_option(socket, IPPROTO_IP, IP_TOS, type);
    }
}

std::chrono::microseconds round_trip(int socket) noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt));
}

uint32_t unacknowledged(int socket) noexcept {
    int bytes = 0;
    return ioctl(socket, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

// With SO_REUSEADDR a bind is refused only by a listener, and hinders none that is starting.
bool may_have_listener(const Address& address) noexcept {
    const Descriptor probe =
        Descriptor::open([&] { return socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0); });
    return !probe || !set_option(probe.get(), SOL_SOCKET, SO_REUSEADDR, 1) ||
           bind(probe.get(), address.get(), address.size()) != 0;
}

uint32_t segment_size(int socket) noexcept {
    int size = 0;
    socklen_t length = sizeof size;
    return getsockopt(socket, IPPROTO_TCP, TCP_MAXSEG, &size, &length) == 0 ? size
                                                                            : TCP_MSS_DEFAULT;
}

// Within a host, what has been sent has arrived, though its acknowledgement may be delayed.
bool delivered(int socket, bool same_host) noexcept {
    // Valgrind prints a warning for SIOCOUTQNSD, which it does not know.
    const bool unsent_only = same_host && !memcheck::is_running();
    int waiting = 0;
    return ioctl(socket, unsent_only ? SIOCOUTQNSD : SIOCOUTQ, &waiting) != 0 || waiting == 0;
}

}  // namespace dapple::soft::iwarp::tcp
