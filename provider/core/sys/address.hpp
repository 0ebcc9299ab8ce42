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
    static Address wildcard(sa_family_t family) noexcept;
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
    // Whether this is in fe80::/10, which means nothing without the name of an interface.
    bool is_link_local() const noexcept;
    bool same_host(const Address& other) const noexcept;
    // Whether a socket bound to this address takes what is sent to `other`.
    bool covers(const Address& other) const noexcept;

    // These two ask the routing table, and send nothing.
    bool is_local() const noexcept;
    // The address from which this host would send to this one, if it has a route.
    std::optional<Address> route_source() const noexcept;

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

struct InterfaceAddress {
    std::string interface;
    Address address;
    bool running;  // the interface is up and has a carrier
};

// Lists the addresses that a peer could be given, and so no link-local one. IPv4 comes first,
// because programs pass an IA's address around in 16 bytes. Throws Failure.
std::vector<InterfaceAddress> interface_addresses();

// The address that a literal, an interface or a host name stands for. An IPv6 literal may be in
// brackets. Warns of one that peers cannot use. Throws Failure with INVALID_ADDRESS.
Address resolve_ia_address(const std::string& name);

// The same for each name of a list such as "eth0,192.0.2.1,[::]", in order and without repeats.
// Each is an address of this host or a wildcard, with no port.
inline constexpr size_t max_ia_addresses = 16;
std::vector<Address> resolve_ia_addresses(std::string_view list);

// Splits an IA's parameters at blanks.
std::vector<std::string> split_words(std::string_view text);

// The port of a qualifier above 65535, as uDAPL 2.1.10 computes it.
constexpr uint16_t folded_port(DAT_CONN_QUAL qualifier) {
    return static_cast<uint16_t>(qualifier % 32001 + 33534);
}

}  // namespace dapple
