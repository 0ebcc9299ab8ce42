// The list of rails in an IA's name, as in "eth0,192.0.2.1,mlx5_0/1".
#pragma once

#include <string_view>
#include <vector>

#include "provider/core/sys/port_range.hpp"
#include "provider/soft/flow/port.hpp"

namespace dapple::soft::flow {

struct NamedPort {
    std::string name;
    std::unique_ptr<Port> port;
};

// Both throw Failure.
std::vector<NamedPort> open_rails(std::string_view list, const PortRange& ports);
// Returns the IP addresses at which an IA with these rails listens.
std::vector<Address> addresses_of_rails(std::string_view list);

}  // namespace dapple::soft::flow
