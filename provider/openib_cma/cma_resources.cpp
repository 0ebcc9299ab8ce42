#include "provider/openib_cma/cma_resources.hpp"

#include "dat/common/status.hpp"
#include "provider/openib_cma/locate.hpp"
#include "provider/openib_cma/wire.hpp"

namespace dapple::verbs::cma {
namespace {

DeviceSpec device_spec(const Location& location) {
    ibv_device& device = *location.id->verbs->device;
    const bool iwarp = device.transport_type == IBV_TRANSPORT_IWARP;
    return {.device = device,
            .port = location.id->port_num,
            .address = location.address,
            .provider_name = "CMA",
            .private_data = iwarp ? wire::iwarp_limits : wire::infiniband_limits,
            // rdma_cm takes a read depth of 255 to mean the device's limit.
            .max_read_depth = RDMA_MAX_RESP_RES - 1};
}

}  // namespace

CmaResources::CmaResources(TransportOwner& adapter, const std::string& parameters)
    : RdmaCm(adapter.reactor, [this] { async.lose_device(); }),
      IaResources(adapter, device_spec(locate(cm, parameters))) {
    if (!device.is_iwarp()) path_settings.emplace(device);
}

Address destination_of(const Device& device, const ConnectSpec& to) {
    // A listener on this host is bound to a device's address, never to the loopback address.
    const bool this_host = to.remote.is_loopback() || to.remote.is_wildcard();
    const Address& host = this_host ? device.address() : to.remote;
    if (host.family() != device.address().family()) {
        fail(error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
             "an IA at %s cannot reach %s; open one whose address is of the same family",
             device.address().host().c_str(), host.host().c_str());
    }
    return host.with_port(wire::port_of(to.qualifier));
}

CmId source_id(CmaResources& ia, CmEventHandler* handler, uint8_t type_of_service,
               rdma_port_space space) {
    CmId id = ia.cm.create_id(handler, space);
    if (!bind_source(*id, ia.device.address(), ia.device.is_iwarp())) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
             "cannot connect from %s on %s: %s", ia.device.address().host().c_str(),
             ia.device.name(), errno_text(errno).c_str());
    }
    if (type_of_service != 0 && rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
                                                &type_of_service, sizeof type_of_service) != 0) {
        fail_errno("set the type of service");
    }
    return id;
}

}  // namespace dapple::verbs::cma
