// The devices of scripts/lab, and IAs on them.
#pragma once

#include <string>

#include "tests/api/fixtures.hpp"

namespace dapple::test::lab {

inline constexpr const char* roce = "rx0 0";
inline constexpr const char* roce_address = "192.0.2.1";
inline constexpr const char* iwarp = "sw0 0";
inline constexpr const char* iwarp_address = "198.51.100.1";

// The name of an openib_cma IA with these parameters, in a dat.conf of this process's own. Skips
// the test outside the lab.
std::string ia(const std::string& parameters = roce);

// Two such IAs, and a connection from one to the other.
struct Link {
    explicit Link(const std::string& parameters = roce, const EndpointOptions& options = {});

    Adapter a;
    Adapter b;
    Endpoint client;  // on a
    Endpoint server;  // on b
};

// Posts take the fast path only once one thread has made many in a row.
void warm_up(Link& link);

// What a shell command prints. It must succeed.
std::string run(const std::string& command);

sockaddr_storage ipv4(const char* address, uint16_t port = 0);

}  // namespace dapple::test::lab
