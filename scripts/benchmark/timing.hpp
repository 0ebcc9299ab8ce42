// Timing a step, alone or against a child process on another CPU.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <numeric>
#include <vector>

#include "scripts/benchmark/system.hpp"

namespace dapple::tools {

using Clock = std::chrono::steady_clock;
using Word = std::atomic<std::uint64_t>;

inline constexpr std::size_t mebibyte = 1 << 20;

struct Settings {
    int cpus[2];
    std::chrono::milliseconds duration;
    const char* server_network = nullptr;  // the namespace of the child's socket, if not ours
    const char* server_address = "127.0.0.1";
};

// The mean, median, p90 and p99.
using Times = std::array<double, 4>;

inline Times scaled(Times times, double factor) {
    for (double& time : times) time *= factor;
    return times;
}

template <typename Step>
Times time_batches(const Settings& settings, int batch, Step step) {
    std::vector<double> batches;
    const auto end = Clock::now() + settings.duration;
    do {
        const auto start = Clock::now();
        for (int i = 0; i < batch; ++i) step();
        batches.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    } while (Clock::now() < end);
    std::ranges::sort(batches);
    const std::size_t count = batches.size();
    const double mean =
        std::accumulate(batches.begin(), batches.end(), 0.0) / static_cast<double>(count);
    return scaled({mean, batches[count / 2], batches[count * 9 / 10], batches[count * 99 / 100]},
                  1.0 / batch);
}

// Times step(child) while a child process runs serve(parent) again and again.
template <typename Serve, typename Step>
Times with_child(const Settings& settings, int batch, Serve serve, Step step) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pin(settings.cpus[1]);
        for (;;) serve(parent);
    }
    std::signal(SIGCHLD, [](int) { _exit(1); });  // the child failed, and has said why
    prctl(PR_SET_PTRACER, child);                 // Yama lets only a parent write to its child
    step(child);  // The child starts on our CPU, and may wait there for a whole time slice.
    const Times each = time_batches(settings, batch, [&] { step(child); });
    std::signal(SIGCHLD, SIG_DFL);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return each;
}

// post(side, peer, round) sends from a side, and await(side, round) spins there until it arrives.
template <typename Give, typename Take>
Times ping_pong(const Settings& settings, int batch, Give post, Take await) {
    std::uint64_t round = 0;
    const auto answer = [&](pid_t parent) {
        await(1, ++round);
        post(1, parent, round);
    };
    const auto ask = [&](pid_t child) {
        post(0, child, ++round);
        await(0, round);
    };
    return scaled(with_child(settings, batch, answer, ask), 0.5);
}

struct alignas(256) Line {
    Word word;
};

inline void spin(const Word& word, std::uint64_t value) {
    while (word.load(std::memory_order_acquire) != value) continue;
}

}  // namespace dapple::tools
