// The host's RDMA devices, read from sysfs so that the registry needs no RDMA library.
#pragma once

#include <string>
#include <vector>

#include "dat/registry/dat_conf.hpp"

namespace dapple::registry {

struct Device {
    std::string name;
    std::vector<std::string> interfaces;
    bool usable = false;  // a container may see a device in sysfs yet lack its node in /dev
};

// `root` is prefixed to /sys and /dev.
std::vector<Device> find_devices(const std::string& root = {});

// An openib_cma entry, ofa-v2-<interface>, for each interface of a usable device. Those that are
// up come first, since some programs read only the head of the list.
std::vector<Entry> device_entries(const std::string& root = {});

// Guesses from the host's devices why a provider refused `parameters` without giving a reason.
std::string describe_devices(const std::string& parameters, const std::string& root = {});

}  // namespace dapple::registry
