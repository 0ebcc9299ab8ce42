// The rhythm in which each side goes through random phases of its own.
#pragma once

#include "dtest/datperf/rhythm_endpoint.hpp"
#include "dtest/datperf/rhythm_plan.hpp"

namespace dapple::tools::perf {

// Gives this side's samples: for each operation the time to its completion, and for Sends and
// Writes also the time to their arrival.
std::vector<Delays> run_random_mix(RhythmEndpoint& endpoint, const RhythmPlan& plan);

}  // namespace dapple::tools::perf
