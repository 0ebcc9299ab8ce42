#include "dat/registry/devices.hpp"

#include <unistd.h>

#include <algorithm>

#include "dat/registry/builtin.hpp"
#include "dat/registry/files.hpp"

namespace dapple::registry {
namespace {

// A port has up to 1024 GID slots, filled from the front.
constexpr int gids_examined = 64;

bool contains(const std::vector<std::string>& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

std::string interface_path(const std::string& root, const std::string& interface) {
    return root + "/sys/class/net/" + interface;
}

// IPoIB interfaces hang off the PCI function; RoCE and iWARP ones are named in the GID table.
std::vector<std::string> interfaces_of(const std::string& root, const std::string& device_path) {
    std::vector<std::string> found;
    const auto add = [&](const std::string& name) {
        if (name.empty() || contains(found, name)) return;
        if (access(interface_path(root, name).c_str(), F_OK) == 0) found.push_back(name);
    };
    const std::string ports = device_path + "/ports/";
    for (const std::string& port : list_directory(ports)) {
        const std::string table = ports + port + "/gid_attrs/ndevs/";
        for (int gid = 0; gid < gids_examined; ++gid) {
            add(read_attribute(table + std::to_string(gid)));
        }
    }
    add(read_attribute(device_path + "/parent"));
    if (found.empty()) {
        for (const std::string& name : list_directory(device_path + "/device/net")) add(name);
    }
    return found;
}

std::vector<std::string> devices_with_nodes(const std::string& root) {
    std::vector<std::string> names;
    const std::string verbs = root + "/sys/class/infiniband_verbs/";
    const std::string nodes = root + "/dev/infiniband/";
    for (const std::string& node : list_directory(verbs)) {
        if (access((nodes + node).c_str(), R_OK | W_OK) == 0) {
            names.push_back(read_attribute(verbs + node + "/ibdev"));
        }
    }
    return names;
}

}  // namespace

std::vector<Device> find_devices(const std::string& root) {
    std::vector<Device> devices;
    const std::string directory = root + "/sys/class/infiniband/";
    const auto usable = devices_with_nodes(root);
    for (const std::string& name : list_directory(directory)) {
        devices.push_back({name, interfaces_of(root, directory + name), contains(usable, name)});
    }
    return devices;
}

std::vector<Entry> device_entries(const std::string& root) {
    std::vector<std::string> interfaces;
    for (const Device& device : find_devices(root)) {
        for (const std::string& name : device.interfaces) {
            if (device.usable && !contains(interfaces, name)) interfaces.push_back(name);
        }
    }
    std::stable_partition(interfaces.begin(), interfaces.end(), [&](const std::string& name) {
        const std::string state = read_attribute(interface_path(root, name) + "/operstate");
        return state == "up" || state == "unknown";
    });
    std::vector<Entry> entries;
    entries.reserve(interfaces.size());
    for (const std::string& name : interfaces) {
        entries.push_back(
            {.name = "ofa-v2-" + name, .library = verbs_library, .parameters = name + " 0"});
    }
    return entries;
}

std::string describe_devices(const std::string& parameters, const std::string& root) {
    const auto devices = find_devices(root);
    if (devices.empty()) return "this host has no RDMA device; dapl-soft needs none";
    const std::string wanted = parameters.substr(0, parameters.find(' '));
    std::string present;
    for (const Device& device : devices) {
        if (device.name == wanted || contains(device.interfaces, wanted)) {
            return device.name + (device.usable
                                      ? " is present; check its port and address"
                                      : " has no node in /dev/infiniband that this user may open");
        }
        present += ' ' + device.name;
    }
    return "no RDMA device or interface is named \"" + wanted + "\"; the devices are" + present;
}

}  // namespace dapple::registry
