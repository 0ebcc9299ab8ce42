#include "provider/soft/flow/rail_names.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <filesystem>
#include <fstream>

#include "dat/common/status.hpp"
#include "provider/soft/flow/ud_module.hpp"
#include "provider/soft/flow/udp_port.hpp"

namespace dapple::soft::flow {
namespace {

namespace fs = std::filesystem;

struct DevicePort {
    fs::path directory() const { return fs::path("/sys/class/infiniband") / device; }

    std::string device;
    uint8_t number = 1;
};

std::vector<std::string> split_list(std::string_view list) {
    std::vector<std::string> names;
    for (size_t start = 0; start <= list.size(); start += names.back().size() + 1) {
        const std::string name(list.substr(start, list.find(',', start) - start));
        if (name.empty() || std::ranges::count(names, name) != 0 || names.size() == max_rails) {
            fail(error(DAT_INVALID_PARAMETER),
                 "\"%s\" must list from 1 to %zu different rails, as in eth0,mlx5_0/1",
                 std::string(list).c_str(), max_rails);
        }
        names.push_back(name);
    }
    return names;
}

// Returns nothing for the name of an interface, an address or a host.
std::optional<DevicePort> device_named(const std::string& name) {
    const size_t slash = name.find('/');
    DevicePort port{name.substr(0, slash)};
    std::error_code ignored;
    const auto port_exists = [&] {
        return !port.device.empty() &&
               fs::exists(port.directory() / "ports" / std::to_string(port.number), ignored);
    };
    if (slash == std::string::npos) {
        // For root, if_nametoindex() would try to load a module for a name that is no interface.
        const bool is_device = port_exists() && !fs::exists("/sys/class/net/" + name, ignored);
        return is_device ? std::optional(port) : std::nullopt;
    }
    const char* const end = name.data() + name.size();
    const auto [stop, problem] = std::from_chars(name.data() + slash + 1, end, port.number);
    if (stop != end || problem != std::errc() || !port_exists()) {
        fail(bare(DAT_INVALID_ADDRESS),
             "%s is no port of an RDMA device; write DEVICE/PORT as `rdma link` lists them",
             name.c_str());
    }
    return port;
}

// A RoCE port names its interface beside its GIDs, and an InfiniBand device has its IPoIB ones.
std::optional<Address> ip_address_of(const DevicePort& port) {
    std::string roce_interface;
    std::ifstream(port.directory() / "ports" / std::to_string(port.number) / "gid_attrs/ndevs/0") >>
        roce_interface;
    for (const InterfaceAddress& own : interface_addresses()) {
        std::error_code ignored;
        const bool is_its =
            roce_interface.empty()
                ? fs::exists(port.directory() / "device/net" / own.interface, ignored)
                : own.interface == roce_interface;
        if (is_its) return own.address;
    }
    return std::nullopt;
}

Address rail_address(const std::string& name) {
    const Address address = resolve_ia_addresses(name).front();
    if (address.is_wildcard()) {
        fail(bare(DAT_INVALID_ADDRESS),
             "a rail needs an address of its own, and %s is a wildcard; list the interfaces",
             name.c_str());
    }
    return address;
}

// The module lies beside this library, which may be in a private prefix. It is never unloaded.
std::unique_ptr<Port> open_ud_port(const std::string& name, const DevicePort& port) {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&open_ud_port), &self);
    const fs::path path = fs::path(self.dli_fname).replace_filename(ud_module_name);
    void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void* const entry = module != nullptr ? dlsym(module, ud_entry_name) : nullptr;
    if (entry == nullptr) {
        fail(error(DAT_PROVIDER_NOT_FOUND), "the rail %s needs %s, which cannot be loaded: %s",
             name.c_str(), ud_module_name, dlerror());
    }
    UdProblem problem{};
    std::unique_ptr<Port> opened(
        reinterpret_cast<OpenUdPort*>(entry)(port.device.c_str(), port.number, problem));
    if (!opened) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE), "cannot open the rail %s: %s",
             name.c_str(), problem.data());
    }
    return opened;
}

}  // namespace

std::vector<NamedPort> open_rails(std::string_view list, const PortRange& ports) {
    std::vector<NamedPort> rails;
    for (const std::string& name : split_list(list)) {
        const std::optional<DevicePort> device = device_named(name);
        rails.push_back({name, device ? open_ud_port(name, *device)
                                      : open_udp_port(ports, rail_address(name))});
    }
    return rails;
}

// The handshake is always over UDP, so an IA whose devices have no IP address uses the host's.
std::vector<Address> addresses_of_rails(std::string_view list) {
    std::vector<Address> addresses;
    for (const std::string& name : split_list(list)) {
        const std::optional<DevicePort> device = device_named(name);
        if (const auto address = device ? ip_address_of(*device) : rail_address(name)) {
            addresses.push_back(*address);
        }
    }
    if (!addresses.empty()) return addresses;
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), HOST_NAME_MAX);
    return resolve_ia_addresses(host.data());
}

}  // namespace dapple::soft::flow
