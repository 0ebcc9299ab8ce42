// From an IA's parameters to an address on a port of an RDMA device.
#pragma once

#include <string>

#include "provider/openib_cma/cm.hpp"

namespace dapple::verbs {

struct Location {
    Address address;
    CmId id;  // bound to that address, and so to the device and port
};

// Fails at once if this host has no RDMA device.
void require_any_device();

// `parameters` begins with an interface, an address or a host name, or is "device port".
Location locate(CmChannel& cm, const std::string& parameters);

}  // namespace dapple::verbs
