// Networks, hosts files and name servers of a test's own.
#pragma once

#include "tests/support/os/sandbox.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {

// Moves to new network and mount namespaces, in which the hosts file has localhost and then
// `hosts`, and the name server is 127.0.0.1. Skips the test if the kernel has no IPv6.
void enter_own_site(const std::string& hosts = "");

// Adds an interface that is up, and that leads to no host. `address` has its prefix length.
void add_interface(const std::string& name, const std::string& address = "");

// Runs `body` on another host, which shares one network with this one and has no other route. Each
// address has its prefix length. This host's interface is called `interface`.
class Neighbour : public Peer {
public:
    Neighbour(const std::string& interface, const std::string& own_address,
              const std::string& its_address, const std::function<void(Channel&)>& body);
};

sockaddr_storage address_of(const char* literal);
std::string host_of(const sockaddr* address);
inline std::string host_of(const Adapter& adapter) {
    return host_of(adapter.limits.ia_address_ptr);
}

// Checks that an open fails with this code, and with an explanation that contains `reason`.
void expect_no_open(std::string name, DAT_RETURN_TYPE code, std::string_view reason);

}  // namespace dapple::test
