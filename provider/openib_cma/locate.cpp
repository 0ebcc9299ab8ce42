#include "provider/openib_cma/locate.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "dat/common/status.hpp"
#include "provider/verbs/device_list.hpp"

namespace dapple::verbs::cma {
namespace {

constexpr DAT_RETURN unusable = bare(DAT_INVALID_ADDRESS);

std::string joined(const std::vector<std::string>& names) {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
    return text;
}

// Returns an identifier bound to the address, or null with errno set if no RDMA device has it.
CmId bind_to_device(CmChannel& cm, const Address& address) {
    CmId id = cm.create_id(nullptr);
    const bool bound = bind_source(*id, address, false);
    if (bound && id->verbs != nullptr) return id;
    // Loopback and wildcard addresses bind, but to no device.
    const int problem = bound ? ENODEV : errno;
    id.reset();
    fail_if_out_of_descriptors();
    errno = problem;
    return nullptr;
}

// Finds an address on a port of the named device. Port 0 matches any port.
Location locate_port(CmChannel& cm, const std::string& device, const std::string& port_text) {
    const uint8_t port = port_number(device, port_text);
    for (const InterfaceAddress& each : interface_addresses()) {
        CmId id = bind_to_device(cm, each.address);
        if (id && device == ibv_get_device_name(id->verbs->device) &&
            (port == 0 || port == id->port_num)) {
            return {each.address, std::move(id)};
        }
    }
    fail(unusable,
         "%s has no port %u with an IP address, which rdma_cm needs; `rdma link` lists the ports, "
         "and on InfiniBand the address belongs on the port's IPoIB interface",
         device.c_str(), port);
}

// In dat.conf an interface, an address or a host name is followed by 0, and a device by its port.
// Devices are told apart because a DNS lookup for each absent device in a distribution's dat.conf
// would take minutes.
bool is_meant_as_a_device(const std::string& name, const std::string& port) {
    in6_addr literal{};
    return port != "0" && name.find_first_of(".%") == std::string::npos &&
           if_nametoindex(name.c_str()) == 0 && inet_pton(AF_INET6, name.c_str(), &literal) != 1;
}

}  // namespace

uint8_t port_number(const std::string& device, const std::string& text) {
    uint8_t port = 0;
    const char* const end = text.data() + text.size();
    if (const auto [stop, problem] = std::from_chars(text.data(), end, port);
        problem != std::errc() || stop != end) {
        fail(unusable, "\"%s\" is no port number; write \"%s 1\"", text.c_str(), device.c_str());
    }
    return port;
}

Location locate(CmChannel& cm, const std::string& parameters) {
    const std::vector<std::string> words = split_words(parameters);
    const std::vector<std::string> devices = device_names();
    if (words.empty()) {
        fail(unusable,
             "the IA parameters are empty; name an interface (\"ib0 0\") or a device and port "
             "(this host has %s)",
             joined(devices).c_str());
    }
    const std::string& name = words[0];
    const std::string port = words.size() > 1 ? words[1] : "0";
    // An interface may be named after its device.
    const bool interface = port == "0" && if_nametoindex(name.c_str()) != 0;
    if (!interface && std::ranges::count(devices, name) != 0) return locate_port(cm, name, port);
    if (is_meant_as_a_device(name, port)) {
        fail(unusable, "this host has no RDMA device %s; it has %s", name.c_str(),
             joined(devices).c_str());
    }

    const Address address = resolve_ia_address(name).with_port(0);
    if (CmId id = bind_to_device(cm, address)) return {address, std::move(id)};
    const int problem = errno;
    if (problem == ENOMEM) fail_errno("bind an rdma_cm identifier");
    if (!address.is_local()) {
        fail(unusable, "%s (%s) is not an address of this host; `ip address` lists those it has",
             name.c_str(), address.host().c_str());
    }
    fail(unusable,
         "no usable RDMA device serves %s (%s: %s); `rdma link` shows the interfaces of %s, whose "
         "files in /dev/infiniband this user must be able to open",
         name.c_str(), address.host().c_str(), errno_text(problem).c_str(),
         joined(devices).c_str());
}

}  // namespace dapple::verbs::cma
