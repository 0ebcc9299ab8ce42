#include "provider/core/sys/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "dat/common/status.hpp"
#include "provider/core/sys/descriptor.hpp"

namespace dapple {
namespace {

// getifaddrs needs a netlink socket, which a sandbox may refuse. These requests need none.
std::vector<InterfaceAddress> ipv4_addresses_by_ioctl() {
    const Descriptor socket = checked(open_udp_socket(AF_INET), "list the network interfaces");
    ifconf list{};
    const auto ask = [&] {
        if (ioctl(socket.get(), SIOCGIFCONF, &list) != 0) fail_errno("list the network interfaces");
        return list.ifc_len / sizeof(ifreq);
    };
    std::vector<ifreq> entries(ask());
    list.ifc_req = entries.data();
    entries.resize(std::min(ask(), entries.size()));

    std::vector<InterfaceAddress> found;
    for (ifreq& entry : entries) {
        const Address address = Address::from(&entry.ifr_addr).value_or(Address());
        const bool running =
            ioctl(socket.get(), SIOCGIFFLAGS, &entry) == 0 && (entry.ifr_flags & IFF_RUNNING) != 0;
        found.push_back({entry.ifr_name, address, running});
    }
    return found;
}

}  // namespace

std::vector<InterfaceAddress> interface_addresses() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return ipv4_addresses_by_ioctl();
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
    std::vector<InterfaceAddress> found;
    for (const int family : {AF_INET, AF_INET6}) {
        for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
            const std::optional<Address> address = Address::from(entry->ifa_addr);
            if (!address || address->family() != family || address->is_link_local()) continue;
            found.push_back({entry->ifa_name, *address, (entry->ifa_flags & IFF_RUNNING) != 0});
        }
    }
    return found;
}

std::optional<Address> Address::from(const sockaddr* address) noexcept {
    if (address == nullptr) return std::nullopt;
    Address result;
    if (address->sa_family == AF_INET) {
        std::memcpy(&result.v4_, address, offsetof(sockaddr_in, sin_zero));
    } else if (address->sa_family == AF_INET6) {
        std::memcpy(&result.v6_, address, sizeof result.v6_);
    } else {
        return std::nullopt;
    }
    return result;
}

Address Address::wildcard(sa_family_t family) noexcept {
    Address result;
    result.any_.sa_family = family;
    return result;
}

Address Address::loopback(sa_family_t family) noexcept {
    Address result = wildcard(family);
    if (family == AF_INET6) {
        result.v6_.sin6_addr = in6addr_loopback;
    } else {
        result.v4_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    }
    return result;
}

Address Address::local_of(int socket) noexcept {
    Address result;
    socklen_t size = sizeof result;
    return getsockname(socket, result.get(), &size) == 0 ? result : Address();
}

Address Address::peer_of(int socket) noexcept {
    Address result;
    socklen_t size = sizeof result;
    return getpeername(socket, result.get(), &size) == 0 ? result : Address();
}

uint16_t Address::port() const noexcept {
    return ntohs(family() == AF_INET6 ? v6_.sin6_port : v4_.sin_port);
}

Address Address::with_port(uint16_t port) const noexcept {
    Address result = *this;
    (family() == AF_INET6 ? result.v6_.sin6_port : result.v4_.sin_port) = htons(port);
    return result;
}

bool Address::is_loopback() const noexcept {
    if (family() == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&v6_.sin6_addr);
    return ntohl(v4_.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool Address::is_wildcard() const noexcept {
    if (family() == AF_INET6) return IN6_IS_ADDR_UNSPECIFIED(&v6_.sin6_addr);
    return v4_.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool Address::is_link_local() const noexcept {
    return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6_.sin6_addr);
}

bool Address::covers(const Address& other) const noexcept {
    return same_host(other) || (family() == other.family() && is_wildcard());
}

std::optional<Address> Address::route_source() const noexcept {
    const Descriptor probe = open_udp_socket(family());
    const Address target = with_port(IPPORT_RESERVED);
    if (!probe || connect(probe.get(), target.get(), target.size()) != 0) return std::nullopt;
    return local_of(probe.get()).with_port(0);
}

bool Address::is_local() const noexcept {
    if (is_loopback() || is_wildcard()) return true;
    // The source chosen for one of our own addresses is that address. Binding would not tell,
    // as ip_nonlocal_bind allows any.
    const std::optional<Address> source = route_source();
    if (!source) return false;
    if (source->same_host(*this)) return true;

    // A secondary address is reached from its subnet's primary one.
    try {
        return std::ranges::any_of(interface_addresses(), [this](const InterfaceAddress& own) {
            return same_host(own.address);
        });
    } catch (const std::exception&) {
        return false;
    }
}

bool Address::same_host(const Address& other) const noexcept {
    if (family() != other.family()) return false;
    if (family() == AF_INET6) return IN6_ARE_ADDR_EQUAL(&v6_.sin6_addr, &other.v6_.sin6_addr);
    return v4_.sin_addr.s_addr == other.v4_.sin_addr.s_addr;
}

std::array<char, INET6_ADDRSTRLEN> Address::numeric() const noexcept {
    std::array<char, INET6_ADDRSTRLEN> buffer{'?'};
    const void* const raw = family() == AF_INET6 ? static_cast<const void*>(&v6_.sin6_addr)
                                                 : static_cast<const void*>(&v4_.sin_addr);
    inet_ntop(family(), raw, buffer.data(), buffer.size());
    return buffer;
}

std::string Address::text() const {
    return (family() == AF_INET6 ? "[" + host() + "]" : host()) + ":" + std::to_string(port());
}

std::vector<std::string> split_words(std::string_view text) {
    constexpr std::string_view blanks = " \t";
    std::vector<std::string> words;
    for (size_t start = text.find_first_not_of(blanks); start != std::string_view::npos;) {
        const size_t end = text.find_first_of(blanks, start);
        words.emplace_back(text.substr(start, end - start));
        start = text.find_first_not_of(blanks, end);
    }
    return words;
}

}  // namespace dapple
