// The ordinary socket over which a tool's two sides find each other and keep in step.
#pragma once

#include <dat2/dat.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace dapple::tools {

using Clock = std::chrono::steady_clock;

// How long a client waits for a server that is still starting.
inline constexpr std::chrono::seconds server_patience{20};

class Channel {
public:
    Channel() = default;
    Channel(Channel&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Channel& operator=(Channel&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Channel();

    // Says on stderr that it listens, then waits for one client.
    static Channel accept(std::uint16_t port);
    // Tries each address of `host`.
    static Channel connect(const std::string& host, std::uint16_t port);
    static std::pair<Channel, Channel> pair();

    void send(std::span<const std::byte> bytes) const;
    void receive(std::span<std::byte> bytes) const;
    // Makes receive() fail after this long without input. It waits forever by default.
    void set_timeout(std::chrono::seconds timeout) const;

    bool peer_is_gone() const;
    // The address at which the peer has reached this host, if the IA listens there, or else the
    // IA's own.
    dat::Address address_for_peer(const dat::Ia& ia) const;
    // Fails with the remedy if the peer is another host and `address` is a loopback one.
    void require_reachable(const std::string& address) const;

private:
    explicit Channel(int fd);
    // Returns zero, or the error number.
    int try_connect(sockaddr_storage address, std::uint16_t port, std::chrono::seconds limit);

    int fd_ = -1;
};

}  // namespace dapple::tools
