// What all the objects of one openib_cma IA share: its rdma_cm channel and its verbs resources.
#pragma once

#include "dat/common/settings.hpp"
#include "provider/openib_cma/cm.hpp"
#include "provider/verbs/ia_resources.hpp"
#include "provider/verbs/path.hpp"

namespace dapple::verbs::cma {

// How long rdma_cm may take to resolve an address or a route, and how often a timeout is retried.
struct RetryPolicy {
    RetryPolicy(const settings::Setting& timeout, const settings::Setting& count)
        : timeout_ms(static_cast<int>(settings::read_number(timeout))),
          retries(static_cast<uint32_t>(settings::read_number(count))) {}

    int timeout_ms;
    uint32_t retries;
};

// This is a base of CmaResources so that the channel opens first: rdma_cm finds the device.
struct RdmaCm {
    RdmaCm(Reactor& reactor, std::function<void()> on_device_removal)
        : cm(reactor, std::move(on_device_removal)) {}

    const RetryPolicy address_resolution{settings::arp_timeout_ms, settings::arp_retry_count};
    const RetryPolicy route_resolution{settings::route_timeout_ms, settings::route_retry_count};
    CmChannel cm;
};

struct CmaResources : RdmaCm, IaResources {
    CmaResources(TransportOwner& adapter, const std::string& parameters);

    // iWARP has no use for these.
    std::optional<PathSettings> path_settings;
};

// Returns the address and port of the listener that `to` names.
Address destination_of(const Device& device, const ConnectSpec& to);

// Returns an identifier for an outgoing request, bound to the IA's address. `handler` is as for
// CmChannel::create_id().
CmId source_id(CmaResources& ia, CmEventHandler* handler, uint8_t type_of_service,
               rdma_port_space space = RDMA_PS_TCP);

}  // namespace dapple::verbs::cma
