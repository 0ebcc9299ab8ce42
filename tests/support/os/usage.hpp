// The resources that this process uses, as the kernel and the allocator report them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dat/common/sanitizers.hpp"

namespace dapple::test {

std::string read_file(const std::string& path);
// The names are sorted. The list is empty if there is no such directory.
std::vector<std::string> list_directory(const std::string& path);

// Raises the soft limit on descriptors to `count`, or skips the test if the hard limit is lower.
void require_descriptors(size_t count);

int count_descriptors();
std::vector<pid_t> list_threads();
// glibc has gettid() only since 2.30.
pid_t thread_id();
// Lines of /proc/self/maps that hold `part`.
int count_mappings(const std::string& part);

// A field of a thread's /proc status, such as "State". It is empty if the thread has ended, as a
// spare progress thread may at any moment.
std::string thread_status(pid_t thread, const std::string& field);
// Bit n - 1 stands for signal n. A thread that has ended has no mask.
std::optional<uint64_t> blocked_signals(pid_t thread);

// Private and shared pages in memory, without those of files. From the first call on the process
// gets no huge pages, with which the figure would move 2 MiB at a time on some machines.
int64_t resident_bytes();
// The bytes that have been allocated and not yet freed.
int64_t heap_bytes();

}  // namespace dapple::test
