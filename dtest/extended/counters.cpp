// dtestx -p: prints the counters that are not zero.
#include <cinttypes>
#include <cstdio>

#include "dtest/extended/tests.hpp"

namespace dapple::tools::extended {
namespace {

void print_object(const std::string& label, DAT_HANDLE handle, int all_counters) {
    std::printf("counters of %s:\n", label.c_str());
    const char* name = nullptr;
    const char* help = nullptr;
    DAT_UINT64 value = 0;
    int index = 0;
    while (dapple_counter_at(handle, index, &name, &help, &value) == DAT_SUCCESS) {
        if (value != 0) std::printf("  %-28s %" PRIu64 "\n", name, value);
        ++index;
    }
    // Other providers cannot list counters by name, so they are asked to print their own.
    if (index == 0)
        dat::check(dat_ib_print_counters(handle, all_counters, 0), "dat_print_counters");
}

}  // namespace

void print_counters(const Options& options, Bootstrap& bootstrap,
                    std::span<const dat::Ep> endpoints, const dat::Evd& transfers) {
    if (!options.print_counters) return;
    if (!bootstrap.ia.attribute(DAT_IB_ATTR_COUNTERS)) {
        return bootstrap.skip("counters", "this IA does not keep them");
    }
    print_object("the IA", bootstrap.ia.get(), DCNT_IA_ALL_COUNTERS);
    for (std::size_t i = 0; i < endpoints.size(); ++i) {
        print_object("endpoint " + std::to_string(i), endpoints[i].get(), DCNT_EP_ALL_COUNTERS);
    }
    print_object("the transfer EVD", transfers.get(), DCNT_EVD_ALL_COUNTERS);
    print_object("the connection EVD", bootstrap.connections.get(), DCNT_EVD_ALL_COUNTERS);
    print_object("the request EVD", bootstrap.requests.get(), DCNT_EVD_ALL_COUNTERS);
}

}  // namespace dapple::tools::extended
