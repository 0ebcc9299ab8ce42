// The timed loops, with the preparation before each and the payload check after it.
#include "dtest/datperf/traffic.hpp"

#include <cinttypes>

#include "dtest/common/pattern.hpp"
#include "dtest/datperf/work_queue.hpp"

namespace dapple::tools::perf {
namespace {

std::uint64_t ticks() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return Clock::now().time_since_epoch().count();
#endif
}

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

// Calls round(1), round(2) and so on, reading the clock once for each.
template <typename Round>
Timing time_rounds(const Plan& plan, Round round) {
    Timing timing{.rounds = std::vector<float>(plan.iterations)};
    std::uint64_t number = 0;
    while (number < plan.warmup) round(++number);

    const auto start = Clock::now();
    const std::uint64_t first = ticks();
    std::uint64_t previous = first;
    for (float& sample : timing.rounds) {
        round(++number);
        const std::uint64_t now = ticks();
        sample = static_cast<float>(static_cast<std::int64_t>(now - previous));
        previous = now;
    }
    timing.seconds = seconds_since(start);

    const double microseconds_per_tick =
        timing.seconds * 1e6 / static_cast<double>(previous - first);
    for (float& sample : timing.rounds) sample *= static_cast<float>(microseconds_per_tick);
    return timing;
}

// The value that a write ping-pong leaves in the last byte. Never 0, as a cleared buffer is.
unsigned char round_mark(std::uint64_t round) { return static_cast<unsigned char>(round | 0x80); }

template <Op op, Wait wait>
class Run {
public:
    Run(const Session& session, const Plan& plan)
        : session_(session),
          plan_(plan),
          total_(plan.total()),
          window_(session.setup.window),
          queue_(session, plan.size) {}

    Timing run() {
        const bool client = session_.role == Role::client;
        const bool latency = plan_.measure == Measure::latency;
        Timing timing;
        if (latency && !is_round_trip(op)) {
            if (uses_receive(op)) {
                queue_.expect_messages(total_, Session::receives_ahead, op == Op::send);
            }
            barrier(session_.channel);
            timing = client ? ping() : pong();
        } else if (!client) {
            uses_receive(op) ? consume_stream() : run_target();
        } else {
            if (uses_receive(op)) queue_.expect_messages(credits(), Session::receives_ahead, false);
            barrier(session_.channel);
            timing = latency ? time_requests() : stream();
            if (!uses_receive(op)) release_target();
        }
        queue_.await_completions();
        return timing;
    }

private:
    static unsigned char& last_byte(const Buffer& buffer, std::size_t size) {
        return reinterpret_cast<unsigned char&>(buffer.bytes(size).back());
    }

    void post_round(std::uint64_t round) {
        if constexpr (op == Op::write) *out_mark_ = round_mark(round);
        queue_.post(round == total_);
    }
    void await_round(std::uint64_t round) {
        if constexpr (op == Op::write) {
            queue_.await_memory(*in_mark_, round_mark(round));
        } else {
            queue_.await_messages(round);
        }
    }

    // Each side replaces a used receive only after it has sent, while the message is on its way.
    Timing ping() {
        return time_rounds(plan_, [this](std::uint64_t round) {
            post_round(round);
            if (uses_receive(op) && round > 1) queue_.repost();
            await_round(round);
        });
    }
    Timing pong() {
        for (std::uint64_t round = 1; round <= total_; ++round) {
            await_round(round);
            post_round(round);
            if (uses_receive(op)) queue_.repost();
        }
        return {};
    }

    Timing time_requests() {
        return time_rounds(plan_, [this](std::uint64_t) {
            queue_.post(true);
            queue_.await_completions();
        });
    }

    // A stream of messages is paced, since some devices break a connection that lacks a receive:
    // the target sends a credit for each window that it has consumed, and for the remainder.
    std::uint64_t credits() const { return (total_ + window_ - 1) / window_; }

    Timing stream() {
        std::uint64_t sent = 0;
        std::uint64_t credits_used = 0;
        std::uint64_t allowed = Session::windows_ahead * window_;
        const auto send_until = [&](std::uint64_t end) {
            while (sent < end) {
                if (uses_receive(op) && sent == allowed) {
                    queue_.await_messages(++credits_used);
                    queue_.repost();
                    allowed += window_;
                }
                queue_.post(++sent == end);
            }
            queue_.await_completions();
        };
        send_until(plan_.warmup);
        const auto start = Clock::now();
        send_until(total_);
        if (uses_receive(op)) queue_.await_messages(credits());
        return {.seconds = seconds_since(start), .rounds = {}};
    }
    void consume_stream() {
        queue_.expect_messages(total_, Session::windows_ahead * window_, op == Op::send);
        barrier(session_.channel);
        for (std::uint64_t consumed = 0; consumed < total_; queue_.post_credit()) {
            for (const auto end = std::min(consumed + window_, total_); consumed < end;) {
                queue_.await_messages(++consumed);
                queue_.repost();
            }
        }
    }

    void run_target() {
        if (wait != Wait::passive) queue_.expect_messages(1, 1, false);
        barrier(session_.channel);
        if (wait == Wait::passive) {
            queue_.await_memory(session_.flag.word(), plan_.seed);
        } else {
            queue_.await_messages(1);
        }
    }
    void release_target() {
        session_.flag.word() = plan_.seed;
        wait == Wait::passive ? queue_.post_flag() : queue_.post_credit();
    }

    const Session& session_;
    const Plan& plan_;
    const std::uint64_t total_;
    const std::uint64_t window_;
    WorkQueue<op, wait> queue_;
    unsigned char* const out_mark_ = &last_byte(session_.source, plan_.size);
    const unsigned char* const in_mark_ = &last_byte(session_.destination, plan_.size);
};

template <Op op>
Timing run_op(const Session& session, const Plan& plan) {
    if (plan.wait == Wait::block) return Run<op, Wait::block>(session, plan).run();
    if constexpr (!uses_receive(op)) {
        if (plan.wait == Wait::passive) return Run<op, Wait::passive>(session, plan).run();
    }
    return Run<op, Wait::poll>(session, plan).run();
}

// In the order of Op.
constexpr std::array runners{run_op<Op::send>, run_op<Op::write>,     run_op<Op::write_immediate>,
                             run_op<Op::read>, run_op<Op::fetch_add>, run_op<Op::compare_swap>};

void check_payload(const Session& session, const Plan& plan) {
    const bool client = session.role == Role::client;
    if (is_atomic(plan.op)) {
        // The target's word was raised once a round, and the initiator holds its last old value.
        const std::uint64_t expected = plan.total() - (client ? 1 : 0);
        if (session.destination.word() != expected) {
            fail("%s left %" PRIu64 ", not %" PRIu64, name(plan.op), session.destination.word(),
                 expected);
        }
    } else if (plan.measure == Measure::latency && plan.op != Op::read) {
        const std::size_t mark = plan.op == Op::write ? 1 : 0;
        check_pattern(name(plan.op), session.destination.bytes(plan.size - mark), plan.seed);
    } else if (client == (plan.op == Op::read)) {
        check_pattern(name(plan.op), session.destination.bytes(plan.size), plan.seed);
    }
}

}  // namespace

const char* reason_to_skip(const dat::Ia& ia, Op op) {
    if ((op == Op::write_immediate && !ia.supports(DAT_IB_ATTR_IMMED_DATA)) ||
        (op == Op::fetch_add && !ia.supports(DAT_IB_ATTR_FETCH_AND_ADD)) ||
        (op == Op::compare_swap && !ia.supports(DAT_IB_ATTR_CMP_AND_SWAP))) {
        return "this IA does not offer it";
    }
    return nullptr;
}

const char* reason_to_skip(const dat::Ia& ia, const Plan& plan) {
    if (plan.wait == Wait::passive && uses_receive(plan.op)) {
        return "its target must take events, so cannot be passive";
    }
    if (plan.wait == Wait::block && plan.op == Op::write && plan.measure == Measure::latency) {
        return "its target gets no event to block on";
    }
    return reason_to_skip(ia, plan.op);
}

Timing run_plan(const Session& session, const Plan& plan) {
    fill_pattern(session.source.bytes(plan.size), plan.seed);
    std::ranges::fill(session.destination.bytes(plan.size), std::byte{0});
    Timing timing = runners[static_cast<int>(plan.op)](session, plan);
    check_payload(session, plan);
    barrier(session.channel);
    return timing;
}

}  // namespace dapple::tools::perf
