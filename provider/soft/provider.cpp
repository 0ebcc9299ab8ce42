// libdaplsoft: the core and the IB extensions on the software transport.
#include "provider/core/provider.hpp"

#include "extensions/ib.hpp"
#include "provider/soft/soft_transport.hpp"

namespace dapple {
namespace {

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    return std::make_unique<soft::SoftTransport>(owner, parameters);
}

}  // namespace

constinit const ProviderSpec provider_spec{open_transport, ib::extension};

}  // namespace dapple
