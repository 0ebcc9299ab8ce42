#include "provider/soft/flow/ud/address_handles.hpp"

#include <netinet/in.h>
#include <netinet/ip.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <optional>

#include "dat/common/status.hpp"
#include "dat/common/uncancellable.hpp"

namespace dapple::soft::flow::ud {
namespace {

// A RoCE handle holds a MAC address, which may change. A new connection takes no older handle.
constexpr std::chrono::seconds handle_lifetime(30);
// Handles outlive their connections, for sending resets, until the table has this many.
constexpr size_t handles_kept = 1024;

constexpr uint8_t routed_hop_limit = 64;

bool is_ipv4(const ibv_gid& gid) noexcept {
    const auto address = std::bit_cast<in6_addr>(gid);
    return IN6_IS_ADDR_V4MAPPED(&address);
}

// RoCE v2 comes first, as with rdma_cm. Then come IPv4, routable IPv6 and link-local addresses.
auto merit_of(const ibv_gid_entry& entry) noexcept {
    const auto address = std::bit_cast<in6_addr>(entry.gid);
    const bool is_link_local = IN6_IS_ADDR_LINKLOCAL(&address);
    return std::array{entry.gid_type == IBV_GID_TYPE_ROCE_V2, is_ipv4(entry.gid), !is_link_local};
}

ibv_gid_entry choose_gid(const verbs::Device& device) {
    const ibv_port_attr& port = device.port_attributes();
    if (!device.is_roce() && port.lid == 0) {
        fail(bare(DAT_INVALID_ADDRESS),
             "its port has no LID; check the link and the subnet manager");
    }
    const int entries = device.is_roce() ? std::min(port.gid_tbl_len, UINT8_MAX + 1) : 1;
    std::optional<ibv_gid_entry> best;
    for (int index = 0; index < entries; ++index) {
        ibv_gid_entry entry{};
        if (ibv_query_gid_ex(device.context(), device.port(), index, &entry, 0) != 0) continue;
        if (!best || merit_of(entry) > merit_of(*best)) best = entry;
    }
    if (!best) {
        fail(bare(DAT_INVALID_ADDRESS), "its port has no GID; give its interface an IP address");
    }
    return *best;
}

// The last owner may be a consumer's thread, in a post.
void destroy_handle(ibv_ah* handle) noexcept {
    const Uncancellable uncancellable;
    ibv_destroy_ah(handle);
}

}  // namespace

AddressHandles::AddressHandles(const verbs::Device& device, ibv_pd& pd)
    : device_(device), pd_(pd), own_(choose_gid(device)) {}

Gid AddressHandles::own_gid() const noexcept { return std::bit_cast<Gid>(own_.gid); }

uint16_t AddressHandles::own_lid() const noexcept {
    return device_.is_roce() ? 0 : device_.port_attributes().lid;
}

AddressHandle AddressHandles::resolve(const PortAddress& remote, uint8_t type_of_service) {
    const Path path{remote.host, remote.port, type_of_service};
    const Clock::time_point now = Clock::now();
    const auto known = entries_.find(path);
    if (known != entries_.end() && now - known->second.created < handle_lifetime) {
        return known->second.handle;
    }
    AddressHandle handle = create(path);
    if (!handle) return nullptr;
    const std::lock_guard guard(lock_);
    if (entries_.size() >= handles_kept) {
        std::erase_if(entries_,
                      [](const auto& each) { return each.second.handle.use_count() == 1; });
    }
    entries_.insert_or_assign(path, Entry{handle, now});
    return handle;
}

AddressHandle AddressHandles::create(const Path& path) const {
    ibv_ah_attr attributes{};
    attributes.port_num = device_.port();
    attributes.dlid = path.lid;
    attributes.is_global = 1;
    ibv_global_route& route = attributes.grh;
    route.dgid = std::bit_cast<ibv_gid>(path.gid);
    route.sgid_index = static_cast<uint8_t>(own_.gid_index);
    route.hop_limit = is_routable() ? routed_hop_limit : 1;
    route.traffic_class = path.type_of_service;
    if (is_routable()) route.traffic_class = IPTOS_DSCP(path.type_of_service) | IPTOS_ECN_ECT0;

    // A LID means nothing in another InfiniBand subnet, and IPv4 cannot reach IPv6.
    const bool can_reach = device_.is_roce()
                               ? is_ipv4(route.dgid) == is_ipv4(own_.gid)
                               : route.dgid.global.subnet_prefix == own_.gid.global.subnet_prefix;
    if (!can_reach) {
        errno = ENETUNREACH;
        return nullptr;
    }
    ibv_ah* const handle = ibv_create_ah(&pd_, &attributes);
    return handle != nullptr ? AddressHandle(handle, destroy_handle) : nullptr;
}

Origin AddressHandles::origin_of(const ibv_wc& completion, const ibv_grh& header) const noexcept {
    Origin origin{.gid = std::bit_cast<Gid>(header.sgid), .lid = 0, .is_marked = false};
    if (!is_routable()) {
        if (!device_.is_roce()) origin.lid = completion.slid;
    } else if (is_ipv4(own_.gid)) {
        // An IPv4 header takes the second half of the GRH's place (IBTA annex A17.4.5.2).
        iphdr ip{};
        std::memcpy(&ip, std::as_bytes(std::span(&header, 1)).last(sizeof ip).data(), sizeof ip);
        origin.gid = own_gid();
        std::memcpy(std::span(origin.gid).last(sizeof ip.saddr).data(), &ip.saddr, sizeof ip.saddr);
        origin.is_marked = IPTOS_ECN(ip.tos) == IPTOS_ECN_CE;
    } else {
        constexpr int flow_label_bits = 20;
        const uint32_t traffic_class = ntohl(header.version_tclass_flow) >> flow_label_bits;
        origin.is_marked = IPTOS_ECN(traffic_class) == IPTOS_ECN_CE;
    }
    return origin;
}

AddressHandle AddressHandles::find(const Origin& origin) noexcept {
    const std::lock_guard guard(lock_);
    const auto found = entries_.lower_bound({origin.gid, origin.lid, 0});
    const bool is_known =
        found != entries_.end() && found->first.gid == origin.gid && found->first.lid == origin.lid;
    return is_known ? found->second.handle : nullptr;
}

}  // namespace dapple::soft::flow::ud
