// What datinfo found, and its two presentations.
#pragma once

#include <string>
#include <vector>

#include "dat/registry/catalogue.hpp"
#include "dat/registry/devices.hpp"
#include "dtest/datinfo/adapters.hpp"
#include "dtest/datinfo/environment.hpp"
#include "dtest/datinfo/host.hpp"

namespace dapple::datinfo {

struct Report {
    const registry::Catalogue& catalogue;
    std::string registry_path;  // the libdat2 that was loaded
    std::vector<registry::Device> devices;
    Environment environment;
    std::vector<Limit> limits;
    std::vector<SharedMemoryPath> shared_memory;
    std::vector<Adapter> adapters;
    std::vector<Adapter> interfaces;
};

void print_report(const Report& report, bool verbose);
void print_adapters(const std::vector<Adapter>& adapters, bool verbose);
void print_warnings(const Environment& environment);
// Every entry and diagnostic of the file, in line order.
void print_check(const registry::Catalogue& catalogue);

std::string report_json(const Report& report);
std::string check_json(const registry::Catalogue& catalogue);

}  // namespace dapple::datinfo
