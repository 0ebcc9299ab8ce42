// What this host lets this process do.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dapple::datinfo {

struct Limit {
    const char* name;
    const char* unit;
    std::optional<uint64_t> soft;  // empty if there is no limit
    std::optional<uint64_t> hard;
    std::string advice;
};

std::vector<Limit> examine_limits();

// One way of moving data between processes on this host: "ring", "mapped" or "direct".
struct SharedMemoryPath {
    const char* name;
    const char* use;
    std::string obstacle;  // empty if the path works
};

// Tries the system calls behind each path. Forks, so call it before any IA starts a thread.
std::vector<SharedMemoryPath> examine_shared_memory();

}  // namespace dapple::datinfo
