// The rhythms that repeat one pattern. To compute is to keep the CPU busy and make no DAT call.
#include "dtest/datperf/rhythms.hpp"

#include <memory>

#include "dtest/common/command.hpp"
#include "dtest/datperf/random_mix.hpp"
#include "dtest/datperf/rhythm_endpoint.hpp"

namespace dapple::tools::perf {
namespace {

class RepeatedRhythm {
public:
    RepeatedRhythm(RhythmEndpoint& endpoint, const RhythmPlan& plan)
        : ep_(endpoint), plan_(plan), op_(plan.ops.front()), client_(endpoint.is_client()) {}

    // In its turn a side writes data and then a flag, and polls until both have completed. It waits
    // for its next turn by spinning on the peer's flag.
    std::vector<Delays> reap_then_spin() {
        Delays one_way{op_, "one-way", {}};
        const auto take_turn = [&] {
            ep_.post(op_);
            ep_.post(op_);
            ep_.reap_all();
        };
        repeat([&](std::uint64_t iteration) {
            const auto start = Clock::now();
            take_turns(take_turn, [&] {
                ep_.spin_until([&] { return ep_.in_memory(op_, 2 * iteration); });
                if (!ep_.in_memory(op_, 2 * iteration - 1)) fail("a flag overtook its data");
            });
            if (client_) one_way.add(Clock::now() - start, 2);
        });
        return {one_way};
    }

    // After polled round trips the server computes. The client then posts a request and polls.
    std::vector<Delays> target_computes() {
        Delays completion{op_, "completion", {}};
        repeat([&](std::uint64_t iteration) {
            exchange_writes();
            if (!client_) {
                ep_.own_state().step = iteration;
                compute_until_peer_reaches(iteration);
                if (op_ == Op::write) ++arrivals_;
                return;
            }
            ep_.poll_until([&] { return ep_.peer_state().step == iteration; });
            const auto start = Clock::now();
            ep_.post(op_);
            ep_.reap_all();
            completion.add(Clock::now() - start);
            ep_.own_state().step = iteration;
        });
        return {completion};
    }

    // After polled round trips the client posts a burst and computes. The server keeps polling, and
    // times the first and last message from the start of the burst.
    std::vector<Delays> post_then_compute() {
        Delays first{op_, "first", {}};
        Delays last{op_, "last", {}};
        std::uint64_t sends = 0;
        repeat([&](std::uint64_t iteration) {
            exchange_writes();
            if (client_) {
                ep_.poll_until([&] { return ep_.peer_state().step == 2 * iteration - 1; });
                ep_.own_state().posts(op_).record(iteration, Clock::now());
                for (std::uint64_t i = 0; i < plan_.burst; ++i) ep_.post(op_);
                return compute_until_peer_reaches(2 * iteration);
            }
            std::uint64_t& arrived = op_ == Op::send ? sends : arrivals_;
            ep_.own_state().step = 2 * iteration - 1;
            ep_.poll_until([&] { return ep_.has_arrived(op_, arrived + 1); });
            const auto first_arrival = Clock::now();
            arrived += plan_.burst;
            ep_.poll_until([&] { return ep_.has_arrived(op_, arrived); });
            const auto last_arrival = Clock::now();
            const auto start = ep_.peer_state().posts(op_).time_of(iteration);
            first.add(first_arrival - start);
            last.add(last_arrival - start);
            ep_.own_state().step = 2 * iteration;
        });
        return {first, last};
    }

    // The server computes between bursts of polled round trips. The first round trip of a burst
    // includes that pause, so it is not timed.
    std::vector<Delays> bursts() {
        Delays one_way{op_, "one-way", {}};
        repeat([&](std::uint64_t) {
            polled_round_trip(op_);
            for (std::uint64_t i = 0; i < plan_.exchanges; ++i) {
                const auto start = client_ ? Clock::now() : Clock::time_point{};
                polled_round_trip(op_);
                if (client_) one_way.add(Clock::now() - start, 2);
            }
            if (!client_) compute();
        });
        return {one_way};
    }

    // Each side spins on its memory for the peer's message, and reaps once in each round trip.
    std::vector<Delays> spin_on_memory() {
        Delays one_way{op_, "one-way", {}};
        repeat([&](std::uint64_t iteration) {
            const auto start = Clock::now();
            take_turns([&] { ep_.post(op_); },
                       [&] { ep_.spin_until([&] { return ep_.in_memory(op_, iteration); }); });
            while (ep_.poll()) continue;
            if (client_) one_way.add(Clock::now() - start, 2);
        });
        return {one_way};
    }

    // The client polls once after each post. A sample is the mean over a batch, because reading the
    // clock can take as long as a post.
    std::vector<Delays> polled_stream() {
        constexpr unsigned batch = 64;
        Delays per_message{op_, "per-message", {}};
        repeat([&](std::uint64_t iteration) {
            if (!client_) {
                return ep_.poll_until([&] { return ep_.has_arrived(op_, iteration * batch); });
            }
            const auto start = Clock::now();
            for (unsigned i = 0; i < batch; ++i) {
                ep_.post(op_);
                ep_.poll();
            }
            per_message.add(Clock::now() - start, batch);
        });
        return {per_message};
    }

private:
    // Calls body(1), body(2) and so on. The client names the last iteration before it starts that
    // one, and every body makes the server wait for the client, so both stop together.
    template <typename Body>
    void repeat(Body body) {
        SharedCounter& last = ep_.shared().last_iteration;
        const auto start = Clock::now();
        std::uint64_t iteration = 0;
        do {
            ++iteration;
            if (client_ && plan_.ends_with(iteration, Clock::now() - start)) last = iteration;
            body(iteration);
        } while (iteration != last);
    }

    template <typename Post, typename Await>
    void take_turns(Post post, Await await) const {
        if (client_) post();
        await();
        if (!client_) post();
    }

    void polled_round_trip(Op op) {
        constexpr std::uint64_t most_outstanding = 4;
        ++arrivals_;
        take_turns([&] { ep_.post(op); },
                   [&] {
                       ep_.poll();
                       ep_.poll_until([&] {
                           return ep_.has_arrived(op, arrivals_) &&
                                  ep_.outstanding() <= most_outstanding;
                       });
                   });
    }

    // Shows the provider two programs that poll steadily, and leaves nothing outstanding.
    void exchange_writes() {
        for (std::uint64_t i = 0; i < plan_.exchanges; ++i) polled_round_trip(Op::write);
        ep_.reap_all();
    }

    void compute() const {
        const auto end = Clock::now() + plan_.pause;
        while (Clock::now() < end) continue;
    }

    void compute_until_peer_reaches(std::uint64_t step) const {
        compute();
        ep_.spin_until([&] { return ep_.peer_state().step >= step; });
    }

    RhythmEndpoint& ep_;
    const RhythmPlan& plan_;
    const Op op_;
    const bool client_;
    std::uint64_t arrivals_ = 0;  // the peer's messages of the kind that round trips use
};

std::vector<Delays> measure(RhythmEndpoint& endpoint, const RhythmPlan& plan) {
    RepeatedRhythm repeated(endpoint, plan);
    switch (plan.rhythm) {
        case Rhythm::reap_then_spin: return repeated.reap_then_spin();
        case Rhythm::target_computes: return repeated.target_computes();
        case Rhythm::post_then_compute: return repeated.post_then_compute();
        case Rhythm::bursts: return repeated.bursts();
        case Rhythm::spin_on_memory: return repeated.spin_on_memory();
        case Rhythm::polled_stream: return repeated.polled_stream();
        case Rhythm::random_mix: break;
    }
    return run_random_mix(endpoint, plan);
}

void move_samples_to_client(const Session& session, std::vector<float>& samples) {
    if (session.role == Role::server) {
        send_numbers(session.channel, samples.size());
        return session.channel.send(std::as_bytes(std::span(samples)));
    }
    const std::size_t own = samples.size();
    samples.resize(own + receive_number(session.channel));
    session.channel.receive(std::as_writable_bytes(std::span(samples).subspan(own)));
}

}  // namespace

std::vector<Delays> run_rhythm(const Session& session, SharedState& shared,
                               const RhythmPlan& plan) {
    if (session.role == Role::client) std::construct_at(&shared);
    RhythmEndpoint endpoint(session, shared);
    std::vector<Delays> results = measure(endpoint, plan);
    endpoint.finish();
    for (Delays& delays : results) move_samples_to_client(session, delays.microseconds);
    return results;
}

}  // namespace dapple::tools::perf
