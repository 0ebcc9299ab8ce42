// Results, as a table printed line by line or as one JSON document.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "dtest/datperf/costs.hpp"
#include "dtest/datperf/options.hpp"
#include "dtest/datperf/traffic.hpp"

namespace dapple::tools::perf {

class Report {
public:
    explicit Report(const Options& options);
    ~Report();

    void connected(std::string_view link);
    void timed(const Plan& plan, Timing timing);
    void skipped(const Plan& plan, const char* reason);
    void delays(Rhythm rhythm, Delays delays);
    void skipped(Rhythm rhythm, Op op, const char* reason);
    void cost(const char* of, const Cost& cost);
    void idle(const IdleCost& cost);

    // Prints the document, with what was measured before any `error`.
    void finish(std::string_view error = {}) const;

private:
    void start_row(const Plan& plan);
    void start_row(Rhythm rhythm, Op op);

    const Options& options_;
    std::string link_;
    std::vector<nlohmann::ordered_json> results_;
    bool has_heading_ = false;
};

}  // namespace dapple::tools::perf
