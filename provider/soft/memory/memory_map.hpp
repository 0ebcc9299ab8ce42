// Asks the kernel how this process's memory is mapped. Nothing is pinned or changed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dapple::soft {

enum class Backing : uint8_t {
    memory,
    file,  // some of the range maps a file that could be truncated, or whose disk could fill
};

// Throws Failure, naming the first bad address, unless the whole range is readable and, if asked,
// writable.
Backing require_mapped(const std::byte* start, uint64_t length, bool writable);

}  // namespace dapple::soft
