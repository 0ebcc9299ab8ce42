// datinfo --pid and --processes: what other processes' IAs are doing.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>

namespace dapple::datinfo {

struct Inspection {
    pid_t pid = 0;
    std::chrono::milliseconds interval{};  // between the two samples that a report compares
    bool watch = false;
    bool json = false;
    bool verbose = false;
};

void inspect_process(const Inspection& options);
void set_log_mask(pid_t pid, uint32_t mask);
void show_processes(bool json);

}  // namespace dapple::datinfo
