// IPv4 and IPv6 socket addresses, and how DAT names them.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dapple {

class Address {
public:
    Address() noexcept : v6_{} {}

    // Reads only as many bytes as the family needs, since programs copy just 16. Returns nothing
    // for a family other than IP.
    static std::optional<Address> from(const sockaddr* address) noexcept;
    static Address loopback(sa_family_t family) noexcept;
    // The two ends of a socket; unspecified if it has none.
    static Address local_of(int socket) noexcept;
    static Address peer_of(int socket) noexcept;

    sa_family_t family() const noexcept { return any_.sa_family; }
    const sockaddr* get() const noexcept { return &any_; }
    sockaddr* get() noexcept { return &any_; }
    socklen_t size() const noexcept { return family() == AF_INET6 ? sizeof v6_ : sizeof v4_; }

    uint16_t port() const noexcept;
    Address with_port(uint16_t port) const noexcept;

    bool is_loopback() const noexcept;
    bool is_wildcard() const noexcept;
    // Whether this is one of the host's own addresses. Asks the routing table and sends nothing.
    bool is_local() const noexcept;
    bool same_host(const Address& other) const noexcept;

    // The host part as text. numeric() does not allocate.
    std::array<char, INET6_ADDRSTRLEN> numeric() const noexcept;
    std::string host() const { return numeric().data(); }
    std::string text() const;  // with the port

private:
    union {
        sockaddr any_;
        sockaddr_in v4_;
        sockaddr_in6 v6_;
    };
};

// The address that an interface name, a literal or a host name stands for; an interface's IPv4
// address is preferred. Throws Failure with INVALID_ADDRESS.
Address resolve_ia_address(const std::string& name);

// Splits an IA's parameters at blanks.
std::vector<std::string> split_words(std::string_view text);

// The port of a qualifier above 65535, as uDAPL 2.1.10 computes it.
constexpr uint16_t folded_port(DAT_CONN_QUAL qualifier) {
    return static_cast<uint16_t>(qualifier % 32001 + 33534);
}

}  // namespace dapple
