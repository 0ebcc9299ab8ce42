// For a program that runs under valgrind's memcheck, which cannot see a device or another process
// write to its memory. A build without valgrind's headers never finds memcheck.
#pragma once

#include <cstddef>

namespace dapple::memcheck {

// Returns false under valgrind's other tools.
bool is_running() noexcept;

void mark_initialised(const void* start, size_t size) noexcept;

}  // namespace dapple::memcheck
