// The transport for InfiniBand and RoCE devices that sets connections up over datagrams.
#pragma once

#include "provider/core/spi/transport.hpp"

namespace dapple::verbs::ucm {

// This is the provider's TransportFactory.
std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters);

}  // namespace dapple::verbs::ucm
