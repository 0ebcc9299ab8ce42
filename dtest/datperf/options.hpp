// datperf's command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dtest/common/command.hpp"
#include "dtest/datperf/rhythm_plan.hpp"

namespace dapple::tools::perf {

struct Options {
    std::string ia = default_ia;
    std::string host;
    bool server = false;
    std::uint16_t port = 15829;
    std::optional<int> client_cpu;
    std::optional<int> server_cpu;
    bool json = false;

    Setup setup;
    Style style;
    std::vector<Op> ops;
    std::vector<Measure> measures{Measure::latency, Measure::bandwidth};
    std::vector<std::uint64_t> sizes{8, 64 << 10, 1 << 20};
    Wait wait = Wait::poll;
    std::uint64_t iterations = 0;  // 0: as many as fill `duration`
    std::chrono::milliseconds duration{200};

    std::vector<Rhythm> rhythms;
    RhythmSettings rhythm_settings;

    std::uint64_t regions = 0;
    std::uint64_t depth = 0;
    std::chrono::milliseconds idle{0};
};

// Nothing if the command line only asked for help or the version.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace dapple::tools::perf
