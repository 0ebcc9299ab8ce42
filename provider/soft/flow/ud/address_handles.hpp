// A port's own GID, and the address handles by which it reaches other ports.
#pragma once

#include <compare>
#include <map>
#include <memory>

#include "provider/core/sys/spin_lock.hpp"
#include "provider/soft/flow/port.hpp"
#include "provider/verbs/device.hpp"

namespace dapple::soft::flow::ud {

using Gid = decltype(PortAddress::host);

// A device may read a handle until the send completes, so the send ring is among its owners.
using AddressHandle = std::shared_ptr<ibv_ah>;

// Where a packet came from. Every packet has a global routing header (GRH), also on InfiniBand:
// a virtual function demands one, and its peers cannot tell that it is one.
struct Origin {
    Gid gid;
    uint16_t lid;    // zero on RoCE
    bool is_marked;  // for congestion
};

class AddressHandles : NonCopyable {
public:
    // Throws Failure if the port has no address yet.
    AddressHandles(const verbs::Device& device, ibv_pd& pd);

    Gid own_gid() const noexcept;
    uint16_t own_lid() const noexcept;

    // Runs under the control lock, and on RoCE may wait for ARP. Returns null with errno set.
    AddressHandle resolve(const PortAddress& remote, uint8_t type_of_service);

    // Any thread may call these two, and neither allocates.
    Origin origin_of(const ibv_wc& completion, const ibv_grh& header) const noexcept;
    // Returns null unless that port has been resolved.
    AddressHandle find(const Origin& origin) noexcept;

private:
    struct Path {
        Gid gid;
        uint16_t lid;
        uint8_t type_of_service;

        // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy misreads the generated comparison.
        auto operator<=>(const Path&) const = default;
    };
    struct Entry {
        AddressHandle handle;
        Clock::time_point created;
    };

    bool is_routable() const noexcept { return own_.gid_type == IBV_GID_TYPE_ROCE_V2; }
    AddressHandle create(const Path& path) const;

    const verbs::Device& device_;
    ibv_pd& pd_;
    const ibv_gid_entry own_;
    // The table changes only under this and the control lock together.
    SpinLock lock_{LockRank::memory};
    std::map<Path, Entry> entries_;
};

}  // namespace dapple::soft::flow::ud
