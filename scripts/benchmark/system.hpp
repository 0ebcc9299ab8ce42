// The system calls that the measuring programs share.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "dtest/common/command.hpp"

namespace dapple::tools {

inline void require(bool condition, const char* call) {
    if (!condition) fail("%s: %s", call, std::strerror(errno));
}

inline void pin(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0, "sched_setaffinity");
}

// Zeroed memory that later children share.
template <typename T>
T& shared() {
    void* memory =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return *static_cast<T*>(memory);
}

inline int open_network(const char* path) {
    const int network = open(path, O_RDONLY | O_CLOEXEC);
    require(network >= 0, path);
    return network;
}

// Later sockets belong to this network namespace. Earlier ones stay where they are.
inline void enter_network(int network) { require(setns(network, CLONE_NEWNET) == 0, "setns"); }

}  // namespace dapple::tools
