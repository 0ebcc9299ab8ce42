// While a side polls or waits, it makes requests one at a time and times their completions. Before
// it computes or spins, it posts one Send or Write and does not wait for it. Unless it computes, it
// also times the arrival of the peer's Sends and Writes. A phase runs on until what it is timing
// has happened, so that a long delay is neither lost nor cut short.
#include "dtest/datperf/random_mix.hpp"

#include <cmath>
#include <optional>
#include <random>

namespace dapple::tools::perf {
namespace {

using namespace std::chrono_literals;

enum class Activity { poll, wait, compute, spin };

constexpr Clock::duration shortest_phase = 1us;
constexpr Clock::duration longest_phase = 100ms;
constexpr Clock::duration longest_gap = 1ms;  // between a completion and the next request

// The standard fixes this engine's output but not its distributions', so those are not used.
class Random {
public:
    explicit Random(std::uint64_t seed) : engine_(seed) {}

    std::size_t below(std::size_t limit) { return engine_() % limit; }
    Clock::duration log_uniform(Clock::duration least, Clock::duration most) {
        const double fraction = std::ldexp(static_cast<double>(engine_()), -64);
        return std::chrono::duration_cast<Clock::duration>(least *
                                                           std::pow(1.0 * most / least, fraction));
    }

private:
    std::mt19937_64 engine_;
};

// A delay that is being timed.
struct Pending {
    std::uint64_t number;  // among the Sends or the Writes; unused for a completion
    Clock::time_point start;
    std::uint64_t phase_changes;  // at the start
};

// A long phase holds thousands of quick requests, which would hide the slow ones that follow a
// change. So of each series only the delay in progress at a change of phase, and the next, count.
class Sampler {
public:
    void offer(Delays& delays, const Pending& pending, const SharedState& shared) {
        const auto now = Clock::now();
        if (std::exchange(previous_start_, pending.phase_changes) != shared.phase_changes) {
            delays.add(now - pending.start);
        }
    }

private:
    std::uint64_t previous_start_ = 0;
};

// Times the peer's Sends, or its Writes, from their post until this side sees them. Time in which
// this side was not looking is left out.
class ArrivalTimer {
public:
    ArrivalTimer(const RhythmEndpoint& endpoint, Op op)
        : delays{op, "arrival", {}}, ep_(endpoint), posts_(ep_.peer_state().posts(op)) {}

    // This side looks again after `absence`. What came meanwhile came at an unknown time.
    void resume(Clock::time_point now, Clock::duration absence) {
        looking_since_ = now;
        if (pending_) {
            pending_->start += absence;
        } else if (const std::uint64_t latest = posts_.latest(); ep_.in_memory(delays.op, latest)) {
            last_seen_ = latest;
        }
    }

    void notice_post() {
        const std::uint64_t latest = posts_.latest();
        if (pending_ || latest == last_seen_) return;
        last_seen_ = latest;
        pending_ = {latest, std::max(posts_.time_of(latest), looking_since_),
                    ep_.shared().phase_changes};
    }

    void notice_arrival(Activity activity) {
        if (!pending_) return;
        if (activity == Activity::spin ? ep_.in_memory(delays.op, pending_->number)
                                       : ep_.has_arrived(delays.op, pending_->number)) {
            sampler_.offer(delays, *pending_, ep_.shared());
            pending_.reset();
        }
    }

    bool is_timing() const { return pending_.has_value(); }
    // A side that waits for an event cannot see a Write.
    bool is_visible_during(Activity activity) const {
        return activity != Activity::wait || delays.op == Op::send;
    }

    Delays delays;

private:
    const RhythmEndpoint& ep_;
    const PostTimes& posts_;
    Clock::time_point looking_since_;
    std::uint64_t last_seen_ = 0;
    std::optional<Pending> pending_;
    Sampler sampler_;
};

class RandomMix {
public:
    RandomMix(RhythmEndpoint& endpoint, const RhythmPlan& plan)
        : ep_(endpoint),
          plan_(plan),
          phases_(4 * plan.seed + (endpoint.is_client() ? 0 : 1)),
          choices_(4 * plan.seed + (endpoint.is_client() ? 2 : 3)) {
        for (const Op op : plan.ops) {
            completions_.push_back({op, "completion", {}});
            if (!is_round_trip(op)) arrivals_.emplace_back(endpoint, op);
        }
    }

    std::vector<Delays> run() {
        const auto start = Clock::now();
        std::uint64_t phase = 0;
        do {
            const auto activity = static_cast<Activity>(phases_.below(4));
            const auto length = phases_.log_uniform(shortest_phase, longest_phase);
            run_phase(activity, length, phases_.log_uniform(shortest_phase, longest_gap));
        } while (!plan_.ends_with(++phase, Clock::now() - start));

        std::vector<Delays> results = completions_;
        for (const ArrivalTimer& timer : arrivals_) results.push_back(timer.delays);
        return results;
    }

private:
    void run_phase(Activity activity, Clock::duration length, Clock::duration gap) {
        const bool makes_calls = activity == Activity::poll || activity == Activity::wait;
        ++ep_.shared().phase_changes;
        if (!makes_calls && !arrivals_.empty()) {
            try_post(arrivals_[choices_.below(arrivals_.size())].delays.op);
        }
        const auto start = Clock::now();
        const auto end = start + length;
        if (activity == Activity::compute) {
            while (Clock::now() < end) continue;
            return;
        }

        for (ArrivalTimer& timer : arrivals_) timer.resume(start, {});
        auto next_request = start;
        auto next_check = end + longest_phase;
        Clock::time_point first_check{};
        for (auto now = start; now < end || is_timing(); now = Clock::now()) {
            if (makes_calls && !request_ && now >= next_request && now < end) {
                start_request();
                next_request = now + gap;
            }
            if (activity == Activity::poll) ep_.poll();
            if (activity == Activity::wait) {
                ep_.wait(is_timing() ? longest_phase : std::min(next_request, end) - now);
            }
            if (request_ && ep_.outstanding() == 0) {
                sampler_.offer(*request_delays_, *request_, ep_.shared());
                request_.reset();
                next_request = Clock::now() + gap;
            }
            for (ArrivalTimer& timer : arrivals_) {
                if (now < end && timer.is_visible_during(activity)) timer.notice_post();
                timer.notice_arrival(activity);
            }
            if (now >= next_check) {
                ep_.check_peer(first_check);
                next_check = now + longest_phase;
            }
        }
    }

    bool is_timing() const {
        return request_ || std::ranges::any_of(arrivals_, &ArrivalTimer::is_timing);
    }

    // Gives the time of the post, or nothing if the post would have had to wait.
    std::optional<Clock::time_point> try_post(Op op) {
        if (!ep_.can_post(op)) return std::nullopt;
        const auto now = Clock::now();
        if (!is_round_trip(op)) ep_.own_state().posts(op).record(ep_.posted(op) + 1, now);
        ep_.post(op);
        return now;
    }

    void start_request() {
        Delays& delays = completions_[choices_.below(completions_.size())];
        const std::uint64_t phase_changes = ep_.shared().phase_changes;
        const auto start = try_post(delays.op);
        if (!start) return;
        request_ = {0, *start, phase_changes};
        request_delays_ = &delays;
        const auto now = Clock::now();
        for (ArrivalTimer& timer : arrivals_) timer.resume(now, now - *start);
    }

    RhythmEndpoint& ep_;
    const RhythmPlan& plan_;
    Random phases_;
    Random choices_;  // separate, so that the phases do not depend on how many requests fit in them
    std::vector<Delays> completions_;
    std::vector<ArrivalTimer> arrivals_;
    std::optional<Pending> request_;
    Delays* request_delays_ = nullptr;
    Sampler sampler_;
};

}  // namespace

std::vector<Delays> run_random_mix(RhythmEndpoint& endpoint, const RhythmPlan& plan) {
    return RandomMix(endpoint, plan).run();
}

}  // namespace dapple::tools::perf
