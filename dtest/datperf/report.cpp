// Statistics and their two printed forms.
#include "dtest/datperf/report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <numeric>

namespace dapple::tools::perf {
namespace {

using Json = nlohmann::ordered_json;

// The percentile by the nearest-rank method.
double percentile(std::vector<float>& samples, double percent) {
    const double rank = std::ceil(static_cast<double>(samples.size()) * percent / 100);
    const auto place = samples.begin() + static_cast<std::ptrdiff_t>(rank) - 1;
    std::nth_element(samples.begin(), place, samples.end());
    return *place;
}

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(printable(text)); }

}  // namespace

Report::Report(const Options& options) : options_(options) {}
Report::~Report() = default;

void Report::start_row(const Plan& plan) {
    if (!std::exchange(has_heading_, true)) {
        std::printf("%-12s %-9s %10s %10s %10s %10s %10s %9s %8s\n", "test", "measure", "bytes",
                    "iterations", "median us", "p99 us", "p99.9 us", "Mmsg/s", "GB/s");
    }
    std::printf("%-12s %-9s", name(plan.op), name(plan.measure));
}

void Report::start_row(Rhythm rhythm, Op op) {
    if (!std::exchange(has_heading_, true)) {
        std::printf("%-17s %-12s %-11s %8s %10s %10s %10s %10s\n", "rhythm", "test", "delay",
                    "samples", "mean us", "median us", "p90 us", "p99 us");
    }
    std::printf("%-17s %-12s", name(rhythm), name(op));
}

void Report::connected(std::string_view link) {
    if (std::exchange(link_, link) == link || options_.json) return;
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
        results_.push_back({{"test", name(plan.op)},
                            {"measure", "bandwidth"},
                            {"bytes", plan.size},
                            {"iterations", plan.iterations},
                            {"messages_per_second", rate},
                            {"bytes_per_second", bytes}});
        if (!options_.json) std::printf(" %32s %9.4f %8.3f\n", "", rate / 1e6, bytes / 1e9);
        return;
    }
    const double trips = is_round_trip(plan.op) ? 1 : 2;
    const double median = percentile(timing.rounds, 50) / trips;
    const double p99 = percentile(timing.rounds, 99) / trips;
    const double p999 = percentile(timing.rounds, 99.9) / trips;
    results_.push_back({{"test", name(plan.op)},
                        {"measure", "latency"},
                        {"bytes", plan.size},
                        {"iterations", plan.iterations},
                        {"mean_us", 1e6 / rate / trips},
                        {"median_us", median},
                        {"p99_us", p99},
                        {"p99_9_us", p999}});
    if (!options_.json) std::printf(" %10.3f %10.3f %10.3f\n", median, p99, p999);
}

void Report::skipped(const Plan& plan, const char* reason) {
    results_.push_back(
        {{"test", name(plan.op)}, {"measure", name(plan.measure)}, {"skipped", reason}});
    if (options_.json) return;
    start_row(plan);
    std::printf(" SKIPPED: %s\n", reason);
}

void Report::delays(Rhythm rhythm, Delays delays) {
    std::vector<float>& samples = delays.microseconds;
    if (samples.empty()) return skipped(rhythm, delays.op, "the run was too short for a sample");
    const double mean =
        std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
    const double median = percentile(samples, 50);
    const double p90 = percentile(samples, 90);
    const double p99 = percentile(samples, 99);
    results_.push_back({{"test", name(delays.op)},
                        {"measure", "delay"},
                        {"rhythm", name(rhythm)},
                        {"delay", delays.kind},
                        {"samples", samples.size()},
                        {"mean_us", mean},
                        {"median_us", median},
                        {"p90_us", p90},
                        {"p99_us", p99}});
    if (options_.json) return;
    start_row(rhythm, delays.op);
    std::printf(" %-11s %8zu %10.3f %10.3f %10.3f %10.3f\n", delays.kind, samples.size(), mean,
                median, p90, p99);
}

void Report::skipped(Rhythm rhythm, Op op, const char* reason) {
    results_.push_back(
        {{"test", name(op)}, {"measure", "delay"}, {"rhythm", name(rhythm)}, {"skipped", reason}});
    if (options_.json) return;
    start_row(rhythm, op);
    std::printf(" SKIPPED: %s\n", reason);
}

void Report::cost(const char* of, const Cost& cost) {
    const auto each = [&](auto total) {
        return static_cast<double>(total) / static_cast<double>(cost.count);
    };
    results_.push_back({{"test", of},
                        {"measure", "cost"},
                        {"count", cost.count},
                        {"us_each", each(cost.microseconds)},
                        {"resident_bytes_each", each(cost.resident_bytes)},
                        {"anonymous_bytes_each", each(cost.anonymous_bytes)}});
    if (options_.json) return;
    std::printf("%s: %" PRIu64 ", each %.3f us and %.0f resident bytes (%.0f anonymous)\n", of,
                cost.count, each(cost.microseconds), each(cost.resident_bytes),
                each(cost.anonymous_bytes));
}

void Report::idle(const IdleCost& cost) {
    const auto milliseconds = static_cast<std::uint64_t>(options_.idle.count());
    results_.push_back({{"test", "idle"},
                        {"measure", "cost"},
                        {"ms", milliseconds},
                        {"wakeups", cost.wakeups},
                        {"cpu_us", cost.cpu_microseconds}});
    if (options_.json) return;
    std::printf("idle: %" PRIu64 " wake-ups and %" PRIu64 " us of CPU in %" PRIu64 " ms\n",
                cost.wakeups, cost.cpu_microseconds, milliseconds);
}

void Report::finish(std::string_view error) const {
    if (!options_.json) return;
    const Json document{
        {"ia", printable(options_.ia)},    {"link", text_or_null(link_)},
        {"wait", name(options_.wait)},     {"memory", name(options_.setup.memory)},
        {"window", options_.setup.window}, {"idle_connections", options_.setup.idle_connections},
        {"error", text_or_null(error)},    {"results", results_}};
    std::puts(document.dump(2).c_str());
}

}  // namespace dapple::tools::perf
