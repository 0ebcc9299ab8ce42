// The transport for InfiniBand and RoCE devices that sets connections up over TCP sockets.
#pragma once

#include "provider/core/spi/transport.hpp"

namespace dapple::verbs::scm {

// This is the provider's TransportFactory.
std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters);

}  // namespace dapple::verbs::scm
