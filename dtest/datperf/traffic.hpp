// The timed loops.
#pragma once

#include <vector>

#include "dtest/datperf/session.hpp"

namespace dapple::tools::perf {

struct Timing {
    double seconds = 0;         // of the iterations after the warm-up
    std::vector<float> rounds;  // unless it is a bandwidth run: each iteration's microseconds
};

// Why this IA cannot run the operation or the plan, or null if it can.
const char* reason_to_skip(const dat::Ia& ia, Op op);
const char* reason_to_skip(const dat::Ia& ia, const Style& style, const Plan& plan);

// Both sides call it with one plan. Each then checks the payload. Only the client's result counts.
Timing run_plan(const Session& session, const Style& style, const Plan& plan);

}  // namespace dapple::tools::perf
