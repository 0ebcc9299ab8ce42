// Unnamed files in memory, which the kernel reclaims with their last user. They are sealed against
// shrinking, so that a mapping of one can never fault.
#pragma once

#include <cstdint>

#include "provider/core/sys/descriptor.hpp"

namespace dapple::soft {

// Both give false or an empty descriptor, with errno set, on failure.
Descriptor create_memory_file(const char* name, uint64_t size) noexcept;
bool grow_memory_file(int file, uint64_t size) noexcept;

// Whether a peer's file is safe to map: sealed against shrinking, and at least this long.
bool is_sound_memory_file(int file, uint64_t size) noexcept;

}  // namespace dapple::soft
