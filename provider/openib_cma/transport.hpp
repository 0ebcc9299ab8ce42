// The transport for InfiniBand, RoCE and iWARP devices, on libibverbs and librdmacm.
#pragma once

#include "provider/core/spi/transport.hpp"

namespace dapple::verbs::cma {

// This is the provider's TransportFactory.
std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters);

}  // namespace dapple::verbs::cma
