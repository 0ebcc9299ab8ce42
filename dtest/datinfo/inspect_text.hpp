// The reports on other processes, for people. They show the same objects that --json prints.
#pragma once

#include "dtest/datinfo/remote_ia.hpp"

namespace dapple::datinfo {

// Without `verbose`, unconnected endpoints are only counted.
void print_process(const Json& process, bool verbose);
void print_processes(const Json& processes);
// Says why a process that is not "running" could not be asked.
std::string explain_state(const Json& process);

}  // namespace dapple::datinfo
