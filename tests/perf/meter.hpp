// Counts the allocations of the whole process, and the system calls of one thread.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace dapple::test {

struct Cost {
    uint64_t allocations = 0;
    uint64_t system_calls = 0;
    std::array<uint32_t, 512> calls_by_number{};

    // Such as "44 x 200, 45 x 400", by system call number.
    std::string describe_calls() const;
};

// Skips the test where it cannot count. Sees every system call, also one made without libc, except
// sched_yield, which a long-idle poll may make, and clock_gettime, a call only on some machines.
class Meter {
public:
    Meter();

    static void start();
    static Cost stop();
};

}  // namespace dapple::test
