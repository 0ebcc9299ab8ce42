#include "provider/verbs/device_list.hpp"

#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "dat/common/status.hpp"
#include "provider/core/sys/descriptor.hpp"

namespace dapple::verbs {

DeviceList::DeviceList() {
    int count = 0;
    list_.reset(ibv_get_device_list(&count));
    // ENOSYS means that the kernel has no RDMA support.
    if (!list_ && errno != ENOSYS) fail_errno("list the RDMA devices");
    if (list_) count_ = count;
    if (count_ == 0) fail_if_out_of_descriptors();
}

ibv_device* DeviceList::find(const std::string& name) const noexcept {
    for (ibv_device* const device : all()) {
        if (name == ibv_get_device_name(device)) return device;
    }
    return nullptr;
}

std::vector<std::string> device_names() {
    const DeviceList list;
    std::vector<std::string> names;
    for (ibv_device* const device : list.all()) names.emplace_back(ibv_get_device_name(device));
    return names;
}

void require_any_device() {
    if (!device_names().empty()) return;
    fail(bare(DAT_INTERNAL_ERROR),
         "this host has no RDMA device; load its driver (ibv_devices lists those found), or use "
         "the IA dapl-soft, which needs none");
}

void fail_if_out_of_descriptors() {
    const int problem = errno;
    // The libraries hold this many descriptors at once while they look for devices.
    std::array<Descriptor, 4> spare;
    for (Descriptor& each : spare) {
        each = checked(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC); }),
                       "look for RDMA devices");
    }
    errno = problem;
}

}  // namespace dapple::verbs
