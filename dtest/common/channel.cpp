// The side channel, on TCP or a socket pair.
#include "dtest/common/channel.hpp"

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

// How long a client waits for one of several addresses to answer.
constexpr std::chrono::seconds address_patience{3};

template <typename T>
void set_option(int fd, int level, int name, const T& value) {
    if (setsockopt(fd, level, name, &value, sizeof value) != 0) {
        fail("setsockopt: %s", std::strerror(errno));
    }
}

int tcp_socket(int family) { return socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0); }

// Sets the port, which has the same place in both families, and returns the address's size.
socklen_t set_port(sockaddr_storage& address, std::uint16_t port) {
    reinterpret_cast<sockaddr_in&>(address).sin_port = htons(port);
    return address.ss_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

// Returns the numeric address at one end of a socket, or "" if that is not IP.
std::string host_at(int (*get_name)(int, sockaddr*, socklen_t*), int fd) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    auto& generic = reinterpret_cast<sockaddr&>(address);
    if (get_name(fd, &generic, &size) != 0 || address.ss_family == AF_UNIX) return "";
    // A listener for both families sees an IPv4 address as a mapped one.
    constexpr std::string_view mapped = "::ffff:";
    const std::string host = dat::Address(generic).to_string();
    return host.starts_with(mapped) ? host.substr(mapped.size()) : host;
}

bool is_loopback(const std::string& host) { return host.starts_with("127.") || host == "::1"; }

}  // namespace

Channel::Channel(int fd) : fd_(fd) {
    if (fd < 0) fail("cannot make a socket: %s", std::strerror(errno));
}

Channel::~Channel() {
    if (fd_ >= 0) close(fd_);
}

Channel Channel::accept(std::uint16_t port) {
    sockaddr_storage address{};
    const int both_families = tcp_socket(AF_INET6);
    address.ss_family = both_families >= 0 ? AF_INET6 : AF_INET;
    const Channel listener(both_families >= 0 ? both_families : tcp_socket(AF_INET));
    if (both_families >= 0) set_option(listener.fd_, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    set_option(listener.fd_, SOL_SOCKET, SO_REUSEADDR, 1);
    const socklen_t size = set_port(address, port);
    if (bind(listener.fd_, reinterpret_cast<sockaddr*>(&address), size) != 0 ||
        listen(listener.fd_, 1) != 0) {
        fail("cannot listen on TCP port %u: %s", port, std::strerror(errno));
    }
    std::fprintf(stderr, "waiting for a client on TCP port %u\n", port);
    Channel channel(accept4(listener.fd_, nullptr, nullptr, SOCK_CLOEXEC));
    set_option(channel.fd_, IPPROTO_TCP, TCP_NODELAY, 1);
    return channel;
}

int Channel::try_connect(sockaddr_storage address, std::uint16_t port, std::chrono::seconds limit) {
    const int fd = tcp_socket(address.ss_family);
    if (fd < 0) return errno;
    *this = Channel(fd);
    set_option(fd_, IPPROTO_TCP, TCP_NODELAY, 1);
    // dtest's qualifier is an ephemeral port, and must stay free if this socket is given it.
    set_option(fd_, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd_, SOL_SOCKET, SO_SNDTIMEO, timeval{limit.count(), 0});
    const socklen_t size = set_port(address, port);
    if (::connect(fd_, reinterpret_cast<const sockaddr*>(&address), size) != 0) {
        return errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
    set_option(fd_, SOL_SOCKET, SO_SNDTIMEO, timeval{server_patience.count(), 0});
    return 0;
}

Channel Channel::connect(const std::string& host, std::uint16_t port) {
    const dat::Address server(host);
    const auto limit = server.all().size() > 1 ? address_patience : server_patience;
    const auto deadline = Clock::now() + server_patience;
    for (bool first = true;; first = false) {
        // A refusal is the error to keep, as a server may yet start there.
        int error = 0;
        for (const sockaddr_storage& address : server.all()) {
            Channel channel;
            const int outcome = channel.try_connect(address, port, limit);
            if (outcome == 0) return channel;
            if (error != ECONNREFUSED) error = outcome;
        }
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

dat::Address Channel::address_for_peer(const dat::Ia& ia) const {
    const std::string near = host_at(getsockname, fd_);
    const std::string list =
        "," + std::string(ia.attribute(DAPPLE_ATTR_ADDRESSES).value_or("")) + ",";
    const auto has = [&](const std::string& host) {
        return list.find("," + host + ",") != std::string::npos;
    };
    // A link-local address, which comes with "%" and an interface, would mean nothing to the peer.
    if (near.empty() || near.find('%') != std::string::npos) return ia.address();
    const char* const wildcard = near.find(':') != std::string::npos ? "::" : "0.0.0.0";
    return has(near) || has(wildcard) ? dat::Address(near) : ia.address();
}

void Channel::require_reachable(const std::string& address) const {
    const std::string far = host_at(getpeername, fd_);
    if (is_loopback(address) && far != host_at(getsockname, fd_) && !is_loopback(far)) {
        fail(
            "the peer's IA is at %s, which only its own host reaches: start it with an interface, "
            "as in -P dapl-soft:eth0",
            address.c_str());
    }
}

}  // namespace dapple::tools
