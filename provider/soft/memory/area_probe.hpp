// Describes an area of this process's memory map without reading /proc/self/maps, which takes time
// in proportion to the areas that precede it. This is for kernels before 6.11, which have no query.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dapple::soft {

struct ProbedArea {
    uint64_t start;
    uint64_t end;
    std::string file;  // the start of its path, or empty
};

// Returns the area that holds `address`, if it is readable and, if asked, writable. Returns nothing
// if it is not or if the kernel does not tell, as for hugetlbfs and devices. Faults in one page.
std::optional<ProbedArea> probe_area(uint64_t address, bool writable);

}  // namespace dapple::soft
