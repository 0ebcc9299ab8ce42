#include "provider/soft/cm/local_addresses.hpp"

#include <algorithm>
#include <cerrno>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/descriptor.hpp"

namespace dapple::soft {
namespace {

bool is_for_other_hosts(const Address& address) noexcept {
    return !address.is_wildcard() && !address.is_loopback();
}

void require_ipv6() {
    const Descriptor probe = open_udp_socket(AF_INET6);
    if (!probe && errno == EAFNOSUPPORT) {
        fail(bare(DAT_INVALID_ADDRESS), "this process has no IPv6; write 0.0.0.0 in place of [::]");
    }
}

}  // namespace

LocalAddresses::LocalAddresses(const std::vector<Address>& named) {
    for (const Address& address : named) {
        if (address.is_wildcard() && address.family() == AF_INET6) {
            require_ipv6();
            add(Address::wildcard(AF_INET));
        }
        add(address);
    }
    advertised_ = choose_advertised(named);
}

void LocalAddresses::add(const Address& address) {
    if (covering(address) != nullptr) return;
    std::erase_if(bound_, [&](const Address& other) { return address.covers(other); });
    bound_.push_back(address);
}

Address LocalAddresses::choose_advertised(const std::vector<Address>& named) const {
    const auto first = std::ranges::find_if(named, is_for_other_hosts);
    if (first != named.end()) return *first;
    if (std::ranges::none_of(named, &Address::is_wildcard)) return named.front();

    for (const InterfaceAddress& own : interface_addresses()) {
        if (own.running && is_for_other_hosts(own.address) && covering(own.address) != nullptr) {
            return own.address;
        }
    }
    log::warning(
        "no interface is up with an address for other hosts, so the IA gives its own as 127.0.0.1");
    return Address::loopback(AF_INET);
}

std::string LocalAddresses::text() const {
    std::string list;
    for (const Address& address : bound_) list += (list.empty() ? "" : ",") + address.host();
    return list;
}

const Address* LocalAddresses::covering(const Address& address) const noexcept {
    const auto found =
        std::ranges::find_if(bound_, [&](const Address& own) { return own.covers(address); });
    return found != bound_.end() ? &*found : nullptr;
}

Address LocalAddresses::source_for(const Address& remote) const noexcept {
    if (bound_.size() == 1 && !bound_.front().is_wildcard()) return bound_.front();
    const std::optional<Address> routed = remote.route_source();
    if (routed && covering(*routed) != nullptr) return *routed;
    const auto same_family = std::ranges::find_if(bound_, [&](const Address& own) {
        return own.family() == remote.family() && is_for_other_hosts(own);
    });
    return same_family != bound_.end() ? *same_family : advertised_;
}

}  // namespace dapple::soft
