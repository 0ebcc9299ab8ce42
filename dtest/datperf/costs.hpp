// What objects cost to make and to keep.
#pragma once

#include "dtest/datperf/session.hpp"

namespace dapple::tools::perf {

struct Cost {
    std::uint64_t count;
    double microseconds_each;
    double resident_bytes_each;
};

struct Idleness {
    std::uint64_t wakeups;
    std::uint64_t cpu_microseconds;
};

// Both sides call these two. The result is the worse side's.
Cost cost_of_connections(Session& session);
Idleness stay_idle(const Session& session, std::chrono::milliseconds duration);

Cost cost_of_regions(const Session& session, std::uint64_t count);
Cost cost_of_depth(const Session& session, std::uint64_t depth);

}  // namespace dapple::tools::perf
