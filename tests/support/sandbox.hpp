// Takes things away from this process, as a container would. None of it can be undone.
#pragma once

#include <string>

namespace dapple::test {

// Skips the test if the kernel has no seccomp filters.
void require_system_call_filters();
// From now on the call fails with `error`, in every thread and child.
void deny_system_call(long number, int error);

// Moves to new namespaces (CLONE_NEWNS, CLONE_NEWNET) with the right to change them, or skips the
// test. No IA may be open.
void enter_namespaces(int flags);
// The same for a network with only a loopback interface.
void enter_own_network();

// Runs a shell command, which must succeed.
void run_command(const std::string& command);

}  // namespace dapple::test
