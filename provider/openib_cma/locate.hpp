// Finds the RDMA device, port and IP address that an IA's dat.conf parameters name.
#pragma once

#include <string>

#include "provider/openib_cma/cm.hpp"

namespace dapple::verbs::cma {

struct Location {
    Address address;
    // The identifier is bound to the address, so it names the device and the port.
    CmId id;
};

// Parses the word that follows a device's name. Throws Failure.
uint8_t port_number(const std::string& device, const std::string& text);

// `parameters` begins with an interface, an address or a host name, or is "device port".
Location locate(CmChannel& cm, const std::string& parameters);

}  // namespace dapple::verbs::cma
