// Lists this host's RDMA devices, and explains why there are none.
#pragma once

#include <string>
#include <vector>

namespace dapple::verbs {

std::vector<std::string> device_names();

// Throws Failure if this host has no RDMA device.
void require_any_device();

// Throws Failure if this process is nearly out of descriptors, which rdma-core reports as a missing
// device. Otherwise it leaves errno unchanged.
void fail_if_out_of_descriptors();

}  // namespace dapple::verbs
