// dtestx's two tests. What each sends and awaits is fixed by uDAPL 2.1.10's dtestx.
#pragma once

#include "dtest/common/bootstrap.hpp"

namespace dapple::tools::extended {

inline constexpr DAT_CONN_QUAL server_qualifier = 31112;
inline constexpr DAT_CONN_QUAL client_qualifier = 31111;  // datagrams connect both ways

struct Options {
    BootstrapOptions bootstrap;
    std::size_t size = 256;
    std::uint32_t datagram_connects = 0;  // each way; 0 chooses the connected test
    bool endpoint_per_connect = false;
    bool print_counters = false;
    bool query_only = false;
};

void test_immediate_and_atomics(const Options& options, Bootstrap& bootstrap);
void test_datagrams(const Options& options, Bootstrap& bootstrap);

// Prints the counters if the options ask for them.
void print_counters(const Options& options, Bootstrap& bootstrap,
                    std::span<const dat::Ep> endpoints, const dat::Evd& transfers);

}  // namespace dapple::tools::extended
