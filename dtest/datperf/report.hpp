// Results, as a table printed line by line or as one JSON document.
#pragma once

#include "dtest/datperf/costs.hpp"
#include "dtest/datperf/options.hpp"
#include "dtest/datperf/traffic.hpp"

namespace dapple::tools::perf {

class Report {
public:
    explicit Report(const Options& options) : options_(options) {}

    void connected(std::string_view link);
    void timed(const Plan& plan, Timing timing);
    void skipped(const Plan& plan, const char* reason);
    void cost(const char* of, const Cost& cost);
    void idle(const Idleness& idleness);

    // Prints the document, with what was measured before any `error`.
    void finish(std::string_view error = {}) const;

private:
    [[gnu::format(printf, 2, 3)]] void add_result(const char* format, ...);
    void start_row(const Plan& plan);

    const Options& options_;
    std::string link_;
    std::string results_;
    bool has_heading_ = false;
};

}  // namespace dapple::tools::perf
