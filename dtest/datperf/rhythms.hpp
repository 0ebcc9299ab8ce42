// Running a rhythm.
#pragma once

#include "dtest/datperf/rhythm_plan.hpp"
#include "dtest/datperf/session.hpp"
#include "dtest/datperf/shared_state.hpp"

namespace dapple::tools::perf {

// Both sides call it with one plan, on a session that has carried nothing yet. The client's result
// holds the samples of both.
std::vector<Delays> run_rhythm(const Session& session, SharedState& shared, const RhythmPlan& plan);

}  // namespace dapple::tools::perf
