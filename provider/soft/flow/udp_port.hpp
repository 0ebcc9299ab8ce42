// A rail on one UDP socket.
#pragma once

#include "provider/core/sys/port_range.hpp"
#include "provider/soft/flow/port.hpp"

namespace dapple::soft::flow {

// Throws Failure.
std::unique_ptr<Port> open_udp_port(const PortRange& ports, const Address& local);

// Returns the socket address of a UDP port, and nothing for any other kind.
std::optional<Address> udp_address_of(const PortAddress& port) noexcept;

}  // namespace dapple::soft::flow
