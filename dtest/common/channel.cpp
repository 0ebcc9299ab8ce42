// The side channel, on TCP over IPv4 or a socket pair.
#include "dtest/common/channel.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "dtest/common/command.hpp"

namespace dapple::tools {
namespace {

template <typename T>
void set_option(int fd, int level, int name, const T& value) {
    if (setsockopt(fd, level, name, &value, sizeof value) != 0) {
        fail("setsockopt: %s", std::strerror(errno));
    }
}

sockaddr_in resolve(const std::string& host, std::uint16_t port) {
    addrinfo hints{};
    hints.ai_family = AF_INET;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
        fail("cannot resolve %s: %s", host.c_str(), gai_strerror(error));
    }
    sockaddr_in address{};
    std::memcpy(&address, found->ai_addr, sizeof address);
    freeaddrinfo(found);
    address.sin_port = htons(port);
    return address;
}

int tcp_socket() { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

}  // namespace

Channel::Channel(int fd) : fd_(fd) {
    if (fd < 0) fail("cannot make a socket: %s", std::strerror(errno));
}

Channel::~Channel() {
    if (fd_ >= 0) close(fd_);
}

Channel Channel::accept(std::uint16_t port) {
    const Channel listener(tcp_socket());
    set_option(listener.fd_, SOL_SOCKET, SO_REUSEADDR, 1);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    if (bind(listener.fd_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener.fd_, 1) != 0) {
        fail("cannot listen on TCP port %u: %s", port, std::strerror(errno));
    }
    std::fprintf(stderr, "waiting for a client on TCP port %u\n", port);
    Channel channel(accept4(listener.fd_, nullptr, nullptr, SOCK_CLOEXEC));
    set_option(channel.fd_, IPPROTO_TCP, TCP_NODELAY, 1);
    return channel;
}

Channel Channel::connect(const std::string& host, std::uint16_t port) {
    const sockaddr_in address = resolve(host, port);
    const auto deadline = Clock::now() + server_patience;
    for (bool first = true;; first = false) {
        Channel channel(tcp_socket());
        set_option(channel.fd_, IPPROTO_TCP, TCP_NODELAY, 1);
        // dtest's qualifier is an ephemeral port, and must stay free if this socket is given it.
        set_option(channel.fd_, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(channel.fd_, SOL_SOCKET, SO_SNDTIMEO, timeval{server_patience.count(), 0});
        if (::connect(channel.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
            0) {
            return channel;
        }
        const int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
        if (error != ECONNREFUSED || Clock::now() > deadline) {
            fail("no server at %s, TCP port %u: %s", host.c_str(), port, std::strerror(error));
        }
        if (first) std::fprintf(stderr, "waiting for the server at %s to start\n", host.c_str());
        usleep(20'000);
    }
}

std::pair<Channel, Channel> Channel::pair() {
    int fds[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds);
    return {Channel(fds[0]), Channel(fds[1])};
}

void Channel::send(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t sent = ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR) continue;
        if (sent < 0) fail("the peer has gone: %s", std::strerror(errno));
        bytes = bytes.subspan(sent);
    }
}

void Channel::receive(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t got = recv(fd_, bytes.data(), bytes.size(), 0);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0 && errno == EAGAIN) fail("the peer is silent: is it the same program?");
        if (got <= 0) fail("the peer has gone: see its output for the reason");
        bytes = bytes.subspan(got);
    }
}

void Channel::set_timeout(std::chrono::seconds timeout) const {
    set_option(fd_, SOL_SOCKET, SO_RCVTIMEO, timeval{timeout.count(), 0});
}

bool Channel::peer_is_gone() const {
    pollfd state{fd_, POLLRDHUP, 0};
    return poll(&state, 1, 0) > 0;
}

void Channel::require_reachable(const std::string& address) const {
    sockaddr_in near{};
    sockaddr_in far{};
    socklen_t size = sizeof near;
    if (!address.starts_with("127.") ||
        getsockname(fd_, reinterpret_cast<sockaddr*>(&near), &size) != 0 ||
        near.sin_family != AF_INET ||
        getpeername(fd_, reinterpret_cast<sockaddr*>(&far), &size) != 0) {
        return;
    }
    if (near.sin_addr.s_addr != far.sin_addr.s_addr &&
        ntohl(far.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET) {
        fail(
            "the peer's IA is at %s, which only its own host reaches: start it with an interface, "
            "as in -P dapl-soft:eth0",
            address.c_str());
    }
}

}  // namespace dapple::tools
