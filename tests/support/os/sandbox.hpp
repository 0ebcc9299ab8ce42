// Restricts this process as a container would. None of these restrictions can be undone.
#pragma once

#include <string>

namespace dapple::test {

// Skips the test if the kernel has no seccomp filters.
void require_system_call_filters();
// Makes the system call fail with `error`, in every thread and child.
void deny_system_call(long number, int error);

// Moves to new namespaces (CLONE_NEWNS, CLONE_NEWNET) with the right to change them, or skips the
// test. No IA may be open.
void enter_namespaces(int flags);
// Moves to a new network namespace that has only a loopback interface, or skips the test.
void enter_own_network();

// Runs a shell command, which must succeed.
void run_command(const std::string& command);

}  // namespace dapple::test
