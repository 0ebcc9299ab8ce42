// Lists this host's RDMA devices, and explains why there are none.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "provider/verbs/handles.hpp"

namespace dapple::verbs {

// Each device stays valid for as long as the list, or a context that is open on it.
class DeviceList {
public:
    DeviceList();

    std::span<ibv_device* const> all() const noexcept { return {list_.get(), count_}; }
    // Returns null if there is none of that name.
    ibv_device* find(const std::string& name) const noexcept;

private:
    std::unique_ptr<ibv_device*, Deleter<ibv_free_device_list>> list_;
    size_t count_ = 0;
};

std::vector<std::string> device_names();

// Throws Failure if this host has no RDMA device.
void require_any_device();

// Throws Failure if this process is nearly out of descriptors, which rdma-core reports as a missing
// device. Otherwise it leaves errno unchanged.
void fail_if_out_of_descriptors();

}  // namespace dapple::verbs
