#include "provider/openib_cma/nic.hpp"

#include "dat/common/status.hpp"
#include "provider/openib_cma/wire.hpp"

namespace dapple::verbs {

Nic::Nic(TransportOwner& adapter, const std::string& parameters)
    : owner(adapter),
      cm(owner.reactor, [this] { async.lose_device(); }),
      device(locate(cm, parameters)),
      async(owner, device),
      keepalive(owner.reactor, settings::read_milliseconds(settings::peer_timeout_ms)) {
    nobodys_.set_source(std::make_unique<Completions>(owner.reactor, device, async, nobodys_));
}

Address destination_of(const Device& device, const ConnectSpec& to) {
    // A listener on this host has a device's address, never the loopback one.
    const bool this_host = to.remote.is_loopback() || to.remote.is_wildcard();
    const Address& host = this_host ? device.address() : to.remote;
    if (host.family() != device.address().family()) {
        fail(error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
             "an IA at %s cannot reach %s; open one whose address is of the same family",
             device.address().host().c_str(), host.host().c_str());
    }
    return host.with_port(wire::port_of(to.qualifier));
}

CmId source_id(Nic& nic, CmTarget& target, uint8_t type_of_service, rdma_port_space space) {
    CmId id = nic.cm.create_id(&target, space);
    if (!bind_source(*id, nic.device.address(), nic.device.is_iwarp())) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
             "cannot connect from %s on %s: %s", nic.device.address().host().c_str(),
             nic.device.name(), errno_text(errno).c_str());
    }
    if (type_of_service != 0 && rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
                                                &type_of_service, sizeof type_of_service) != 0) {
        fail_errno("set the type of service");
    }
    return id;
}

}  // namespace dapple::verbs
