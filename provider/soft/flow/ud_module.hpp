// The entry point of the module that provides rails on verbs UD queue pairs. It is loaded only when
// an IA names an RDMA device, so that libdaplsoft needs no RDMA library.
#pragma once

#include "provider/soft/flow/port.hpp"

namespace dapple::soft::flow {

inline constexpr const char* ud_module_name = "libdaplflowud.so.2";
inline constexpr const char* ud_entry_name = "dapple_flow_open_ud_port";

// Says what went wrong and how to mend it. No exception may leave the module.
using UdProblem = std::array<char, 256>;

// Returns a port for the caller to delete, or null.
using OpenUdPort = Port*(const char* device, uint8_t port_number, UdProblem& problem) noexcept;

}  // namespace dapple::soft::flow
