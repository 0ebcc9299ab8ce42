// Statistics and their two printed forms.
#include "dtest/datperf/report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdarg>
#include <cstdio>

namespace dapple::tools::perf {
namespace {

// By nearest rank.
double percentile(std::vector<float>& samples, double percent) {
    const double rank = std::ceil(static_cast<double>(samples.size()) * percent / 100);
    const auto place = samples.begin() + static_cast<std::ptrdiff_t>(rank) - 1;
    std::nth_element(samples.begin(), place, samples.end());
    return *place;
}

std::string json_string(std::string_view text) {
    std::string result = "\"";
    for (const char c : printable(text)) {
        if (c == '"' || c == '\\') result += '\\';
        result += c;
    }
    return result + '"';
}

}  // namespace

void Report::add_result(const char* format, ...) {
    char fields[512];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(fields, sizeof fields, format, arguments);
    va_end(arguments);
    results_.append(results_.empty() ? "\n  {" : ",\n  {").append(fields).append("}");
}

void Report::start_row(const Plan& plan) {
    if (!std::exchange(has_heading_, true)) {
        std::printf("%-12s %-9s %10s %10s %10s %10s %10s %9s %8s\n", "test", "measure", "bytes",
                    "iterations", "median us", "p99 us", "p99.9 us", "Mmsg/s", "GB/s");
    }
    std::printf("%-12s %-9s", name(plan.op), name(plan.measure));
}

void Report::connected(std::string_view link) {
    link_ = link;
    if (options_.json) return;
    std::printf("IA %s, link %s, wait %s, memory %s\n", printable(options_.ia).c_str(),
                link_.c_str(), name(options_.wait), name(options_.setup.memory));
}

void Report::timed(const Plan& plan, Timing timing) {
    const double rate = static_cast<double>(plan.iterations) / timing.seconds;
    if (!options_.json) {
        start_row(plan);
        std::printf(" %10" PRIu64 " %10" PRIu64, plan.size, plan.iterations);
    }
    if (plan.measure == Measure::bandwidth) {
        const double bytes = rate * static_cast<double>(plan.size);
        add_result(R"("test": "%s", "measure": "bandwidth", "bytes": %)" PRIu64
                   R"(, "iterations": %)" PRIu64
                   R"(, "messages_per_second": %.6g, "bytes_per_second": %.6g)",
                   name(plan.op), plan.size, plan.iterations, rate, bytes);
        if (!options_.json) std::printf(" %32s %9.4f %8.3f\n", "", rate / 1e6, bytes / 1e9);
        return;
    }
    const double trips = is_round_trip(plan.op) ? 1 : 2;
    const double median = percentile(timing.rounds, 50) / trips;
    const double p99 = percentile(timing.rounds, 99) / trips;
    const double p999 = percentile(timing.rounds, 99.9) / trips;
    add_result(R"("test": "%s", "measure": "latency", "bytes": %)" PRIu64
               R"(, "iterations": %)" PRIu64
               R"(, "mean_us": %.6g, "median_us": %.6g, "p99_us": %.6g, "p99_9_us": %.6g)",
               name(plan.op), plan.size, plan.iterations, 1e6 / rate / trips, median, p99, p999);
    if (!options_.json) std::printf(" %10.3f %10.3f %10.3f\n", median, p99, p999);
}

void Report::skipped(const Plan& plan, const char* reason) {
    add_result(R"("test": "%s", "measure": "%s", "skipped": "%s")", name(plan.op),
               name(plan.measure), reason);
    if (options_.json) return;
    start_row(plan);
    std::printf(" SKIPPED: %s\n", reason);
}

void Report::cost(const char* of, const Cost& cost) {
    const auto each = [&](auto total) {
        return static_cast<double>(total) / static_cast<double>(cost.count);
    };
    add_result(R"("test": "%s", "measure": "cost", "count": %)" PRIu64
               R"(, "us_each": %.6g, "resident_bytes_each": %.6g, "anonymous_bytes_each": %.6g)",
               of, cost.count, each(cost.microseconds), each(cost.resident_bytes),
               each(cost.anonymous_bytes));
    if (options_.json) return;
    std::printf("%s: %" PRIu64 ", each %.3f us and %.0f resident bytes (%.0f anonymous)\n", of,
                cost.count, each(cost.microseconds), each(cost.resident_bytes),
                each(cost.anonymous_bytes));
}

void Report::idle(const Idleness& idleness) {
    const auto milliseconds = static_cast<std::uint64_t>(options_.idle.count());
    add_result(R"("test": "idle", "measure": "cost", "ms": %)" PRIu64 R"(, "wakeups": %)" PRIu64
               R"(, "cpu_us": %)" PRIu64,
               milliseconds, idleness.wakeups, idleness.cpu_microseconds);
    if (options_.json) return;
    std::printf("idle: %" PRIu64 " wake-ups and %" PRIu64 " us of CPU in %" PRIu64 " ms\n",
                idleness.wakeups, idleness.cpu_microseconds, milliseconds);
}

void Report::finish(std::string_view error) const {
    if (!options_.json) return;
    std::printf(R"({"ia": %s, "link": %s, "wait": "%s", "memory": "%s", "window": %)" PRIu64
                R"(, "idle_connections": %)" PRIu64 R"(, "error": %s, "results": [%s)"
                "\n]}\n",
                json_string(options_.ia).c_str(),
                link_.empty() ? "null" : json_string(link_).c_str(), name(options_.wait),
                name(options_.setup.memory), options_.setup.window, options_.setup.idle_connections,
                error.empty() ? "null" : json_string(error).c_str(), results_.c_str());
}

}  // namespace dapple::tools::perf
