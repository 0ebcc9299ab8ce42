// Memory that both processes of a rhythm map. They keep in step through it, because a message or a
// system call would disturb what is being measured.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "dtest/datperf/plan.hpp"

namespace dapple::tools::perf {

// A counter with a cache line to itself.
struct alignas(128) SharedCounter : std::atomic<std::uint64_t> {
    using std::atomic<std::uint64_t>::operator=;
};

// When one side posted its latest Sends, or its latest Writes.
class PostTimes {
public:
    void record(std::uint64_t number, Clock::time_point time) {
        times_[number % times_.size()].store(time, std::memory_order_relaxed);
        latest_.store(number, std::memory_order_release);
    }
    std::uint64_t latest() const { return latest_; }
    Clock::time_point time_of(std::uint64_t number) const { return times_[number % times_.size()]; }

private:
    SharedCounter latest_{};
    std::array<std::atomic<Clock::time_point>, 256> times_{};
};

struct SharedState {
    struct Side {
        SharedCounter step{};      // how far the side has come; each rhythm numbers its own steps
        SharedCounter received{};  // Sends whose receives the side has posted again
        PostTimes sends;
        PostTimes writes;

        PostTimes& posts(Op op) { return op == Op::send ? sends : writes; }
    };

    std::array<Side, 2> sides;       // indexed by Role
    SharedCounter last_iteration{};  // 0 until the client has chosen it
    SharedCounter phase_changes{};   // of the random mix, on both sides together
};

}  // namespace dapple::tools::perf
