// What objects cost to make and to keep.
#pragma once

#include "dtest/datperf/session.hpp"

namespace dapple::tools::perf {

// Totals for `count` objects.
struct Cost {
    std::uint64_t count;
    double microseconds;
    std::uint64_t resident_bytes;
    std::uint64_t anonymous_bytes;  // of those: not shared, and not mapped from a device
};

struct IdleCost {
    std::uint64_t wakeups;
    std::uint64_t cpu_microseconds;
};

// Both sides call these two. The result is the worse side's.
Cost cost_of_connections(Session& session);
IdleCost stay_idle(const Session& session, std::chrono::milliseconds duration);

Cost cost_of_regions(const Session& session, std::uint64_t count);
Cost cost_of_depth(const Session& session, std::uint64_t depth);

}  // namespace dapple::tools::perf
