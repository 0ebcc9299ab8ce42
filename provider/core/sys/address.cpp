#include "provider/core/sys/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "dat/common/status.hpp"
#include "provider/core/sys/descriptor.hpp"

namespace dapple {
namespace {

constexpr DAT_RETURN no_address = bare(DAT_INVALID_ADDRESS);

// Shipped dat.conf files list dozens of absent interfaces, and asking DNS about each takes minutes.
bool is_named_like_an_interface(std::string_view name) {
    constexpr std::array<std::string_view, 12> prefixes = {
        "ib", "ibp", "ibs", "eth", "eno", "enp", "ens", "bond", "br", "vlan", "mic", "scif"};
    const size_t digit = name.find_first_of("0123456789");
    return digit != std::string_view::npos &&
           std::ranges::count(prefixes, name.substr(0, digit)) != 0 &&
           name.find_first_not_of("0123456789.dfnps", digit) == std::string_view::npos;
}

std::optional<Address> interface_address(const std::string& name) {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) fail_errno("list the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);

    bool exists = false;
    std::optional<Address> best;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (name != entry->ifa_name) continue;
        exists = true;
        const auto address = Address::from(entry->ifa_addr);
        if (!address) continue;
        if (address->family() == AF_INET) return address;
        const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address->get());
        if (!best || !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)) best = address;
    }
    if (exists && !best) {
        fail(no_address, "interface %s has no IP address; give it one", name.c_str());
    }
    return best;
}

}  // namespace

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

Address Address::loopback(sa_family_t family) noexcept {
    Address result;
    result.any_.sa_family = family;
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

bool Address::is_local() const noexcept {
    if (is_loopback() || is_wildcard()) return true;
    // The source chosen for one of our own addresses is that address. Binding would not tell,
    // as ip_nonlocal_bind allows any.
    const Descriptor probe =
        Descriptor::open([&] { return socket(family(), SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    const Address target = with_port(IPPORT_RESERVED);
    if (!probe || connect(probe.get(), target.get(), target.size()) != 0) return false;
    if (local_of(probe.get()).same_host(*this)) return true;

    // A secondary address is reached from its subnet's primary one.
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return false;
    bool found = false;
    for (const ifaddrs* entry = first; entry != nullptr && !found; entry = entry->ifa_next) {
        const auto own = from(entry->ifa_addr);
        found = own && own->same_host(*this);
    }
    freeifaddrs(first);
    return found;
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

Address resolve_ia_address(const std::string& name) {
    if (const auto address = interface_address(name)) return *address;
    if (is_named_like_an_interface(name)) {
        fail(no_address, "this host has no interface %s; `ip address` lists those it has",
             name.c_str());
    }
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    if (const int problem = getaddrinfo(name.c_str(), nullptr, &hints, &first); problem != 0) {
        fail(no_address, "\"%s\" is no interface, address or known host name (%s)", name.c_str(),
             gai_strerror(problem));
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(first, freeaddrinfo);
    // Programs pass an IA's address around as 16 bytes, which hold only IPv4.
    const addrinfo* chosen = first;
    while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
    return Address::from((chosen != nullptr ? chosen : first)->ai_addr).value_or(Address());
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
