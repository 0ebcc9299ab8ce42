#include "provider/verbs/device_list.hpp"

#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "dat/common/status.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/verbs/handles.hpp"

namespace dapple::verbs {

std::vector<std::string> device_names() {
    int count = 0;
    const std::unique_ptr<ibv_device*, Deleter<ibv_free_device_list>> list(
        ibv_get_device_list(&count));
    // ENOSYS means that the kernel has no RDMA support.
    if (!list && errno != ENOSYS) fail_errno("list the RDMA devices");
    std::vector<std::string> names;
    for (int i = 0; list && i < count; ++i) names.emplace_back(ibv_get_device_name(list.get()[i]));
    if (names.empty()) fail_if_out_of_descriptors();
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
