// The rhythms: patterns of polling, waiting, computing and spinning that real programs show.
#pragma once

#include <algorithm>
#include <chrono>
#include <span>
#include <vector>

#include "dtest/datperf/plan.hpp"

namespace dapple::tools::perf {

enum class Rhythm {
    reap_then_spin,
    target_computes,
    post_then_compute,
    bursts,
    spin_on_memory,
    polled_stream,
    random_mix
};

inline constexpr std::array rhythm_names{"reap-then-spin", "target-computes", "post-then-compute",
                                         "bursts",         "spin-on-memory",  "polled-stream",
                                         "random-mix"};

constexpr const char* name(Rhythm rhythm) { return rhythm_names[static_cast<int>(rhythm)]; }

inline constexpr std::array rhythm_ops{Op::send, Op::write, Op::read, Op::fetch_add};

// The operations that a rhythm can use.
constexpr std::span<const Op> ops_of(Rhythm rhythm) {
    const std::span<const Op> all = rhythm_ops;
    if (rhythm == Rhythm::target_computes || rhythm == Rhythm::random_mix) return all;
    return rhythm == Rhythm::reap_then_spin ? all.subspan(1, 1) : all.first(2);
}

inline constexpr std::uint64_t max_burst = 8;

struct RhythmSettings {
    std::uint64_t exchanges = 100;  // polled round trips before each pause
    std::chrono::microseconds pause{1500};
    std::uint64_t burst = 2;
    std::uint64_t seed = 1;
};

// One run of one rhythm.
struct RhythmPlan : RhythmSettings {
    Rhythm rhythm;
    std::vector<Op> ops;       // only the random mix has more than one
    std::uint64_t iterations;  // 0: as many as fill `duration`
    std::chrono::milliseconds duration;

    // Whether the run ends with iteration number `iteration`, `elapsed` after its start.
    bool ends_with(std::uint64_t iteration, Clock::duration elapsed) const {
        return iteration == (iterations ? iterations : max_iterations) ||
               (iterations == 0 && elapsed >= duration);
    }
};

// The samples of one kind of delay.
struct Delays {
    Op op;
    const char* kind;
    std::vector<float> microseconds;

    void add(Clock::duration delay, unsigned messages = 1) {
        microseconds.push_back(std::chrono::duration<float, std::micro>(delay).count() /
                               static_cast<float>(messages));
    }
};

}  // namespace dapple::tools::perf
