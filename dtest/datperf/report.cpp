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

// A percentile needs enough samples for one to lie above it.
struct Percentile {
    double percent;
    std::size_t fewest_samples;
    const char* key;
};

constexpr Percentile median{50, 2, "median_us"};
constexpr Percentile p90{90, 10, "p90_us"};
constexpr Percentile p99{99, 100, "p99_us"};
constexpr Percentile p99_9{99.9, 1000, "p99_9_us"};

// By the nearest-rank method.
double value_of(const Percentile& percentile, std::vector<float>& samples) {
    const double rank = std::ceil(static_cast<double>(samples.size()) * percentile.percent / 100);
    const auto place = samples.begin() + static_cast<std::ptrdiff_t>(rank) - 1;
    std::nth_element(samples.begin(), place, samples.end());
    return *place;
}

double mean_of(const std::vector<float>& samples) {
    return std::accumulate(samples.begin(), samples.end(), 0.0) /
           static_cast<double>(samples.size());
}

// Adds the statistics to `result`, and returns the table's columns for the percentiles. The table
// leaves out a percentile that has too few samples. JSON readers rely on a number for every key, so
// there "highest_percentile" says which ones count.
std::string summarise(std::vector<float>& samples, std::initializer_list<Percentile> percentiles,
                      Json& result) {
    std::string columns;
    double highest = 0;
    result["mean_us"] = mean_of(samples);
    for (const Percentile& percentile : percentiles) {
        const double value = value_of(percentile, samples);
        result[percentile.key] = value;
        std::array<char, 32> column{"          -"};
        if (samples.size() >= percentile.fewest_samples) {
            std::snprintf(column.data(), column.size(), " %10.3f", value);
            highest = percentile.percent;
        }
        columns += column.data();
    }
    result["max_us"] = std::ranges::max(samples);
    result["highest_percentile"] = highest;
    return columns;
}

std::string description(const Style& style) {
    std::string text;
    if (style.plain) text += ", plain consumer";
    if (style.touch) text += ", every byte touched";
    if (style.busy_connections != 0)
        text += ", " + std::to_string(style.busy_connections) + " busy connections";
    return text;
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
    std::printf("IA %s, link %s, wait %s, memory %s%s\n", printable(options_.ia).c_str(),
                link_.c_str(), name(options_.wait), name(options_.setup.memory),
                description(options_.style).c_str());
}

void Report::timed(const Plan& plan, Timing timing) {
    Json result{{"test", name(plan.op)},
                {"measure", name(plan.measure)},
                {"bytes", plan.size},
                {"iterations", plan.iterations}};
    if (plan.measure == Measure::latency && !is_round_trip(plan.op)) {
        for (float& round_trip : timing.rounds) round_trip /= 2;
    }
    const std::string percentiles = plan.measure == Measure::bandwidth
                                        ? ""
                                        : summarise(timing.rounds, {median, p99, p99_9}, result);
    const double rate = static_cast<double>(plan.iterations) / timing.seconds;
    const double bytes = rate * static_cast<double>(plan.size);
    if (plan.measure != Measure::latency) {
        result["messages_per_second"] = rate;
        result["bytes_per_second"] = bytes;
    }
    results_.push_back(result);
    if (options_.json) return;

    start_row(plan);
    std::printf(" %10" PRIu64 " %10" PRIu64 "%33s", plan.size, plan.iterations,
                percentiles.c_str());
    if (plan.measure != Measure::latency) std::printf(" %9.4f %8.3f", rate / 1e6, bytes / 1e9);
    if (plan.measure == Measure::gaps)
        std::printf("  longest %.3f us", result["max_us"].get<double>());
    std::putchar('\n');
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
    Json result{{"test", name(delays.op)},
                {"measure", "delay"},
                {"rhythm", name(rhythm)},
                {"delay", delays.kind},
                {"samples", samples.size()}};
    const std::string percentiles = summarise(samples, {median, p90, p99}, result);
    results_.push_back(result);
    if (options_.json) return;
    start_row(rhythm, delays.op);
    std::printf(" %-11s %8zu %10.3f%s\n", delays.kind, samples.size(), mean_of(samples),
                percentiles.c_str());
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
    const Json document{{"ia", printable(options_.ia)},
                        {"link", text_or_null(link_)},
                        {"wait", name(options_.wait)},
                        {"memory", name(options_.setup.memory)},
                        {"window", options_.setup.window},
                        {"idle_connections", options_.setup.idle_connections},
                        {"plain", options_.style.plain},
                        {"touch", options_.style.touch},
                        {"busy_connections", options_.style.busy_connections},
                        {"error", text_or_null(error)},
                        {"results", results_}};
    std::puts(document.dump(2).c_str());
}

}  // namespace dapple::tools::perf
