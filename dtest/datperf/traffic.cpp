// The timed loops, with the preparation before each and the payload check after it.
#include "dtest/datperf/traffic.hpp"

#include <cinttypes>

#include "dtest/common/pattern.hpp"
#include "dtest/datperf/touch.hpp"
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
    Run(const Session& session, const Style& style, const Plan& plan)
        : session_(session),
          style_(style),
          plan_(plan),
          touched_(plan.size, session.setup.window),
          total_(plan.total()),
          window_(style.touch ? touched_.window() : session.setup.window),
          queue_(session, plan.size, window_, style.plain || plan.measure == Measure::gaps) {}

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
            timing = latency                          ? time_requests()
                     : plan_.measure == Measure::gaps ? time_gaps()
                                                      : stream();
            if (!uses_receive(op)) release_target();
        }
        queue_.await_completions();
        return timing;
    }

private:
    static unsigned char& last_byte(const Buffer& buffer, std::size_t size) {
        return reinterpret_cast<unsigned char&>(buffer.bytes(size).back());
    }

    // Only operations that take a receive can touch, so the others' loops do not test for it.
    bool touches() const { return uses_receive(op) && style_.touch; }

    // A ping-pong needs only one buffer each way, since an answer shows that the peer has read it.
    void post_round(std::uint64_t round) {
        if (touches()) write_every_byte(session_.source.bytes(plan_.size), round);
        if constexpr (op == Op::write) *out_mark_ = round_mark(round);
        queue_.post(round == total_);
        if (style_.plain) queue_.await_completions();
    }
    void await_round(std::uint64_t round) {
        if constexpr (op == Op::write) {
            queue_.await_memory(*in_mark_, round_mark(round));
        } else {
            queue_.await_messages(round);
        }
        if (touches()) read_every_byte(name(op), session_.destination.bytes(plan_.size), round);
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

    // Keeps the window full, and times each completion from the one before.
    Timing time_gaps() {
        std::uint64_t posted = 0;
        return time_rounds(plan_, [&](std::uint64_t request) {
            for (; posted < std::min(request - 1 + window_, total_); ++posted) queue_.post(true);
            queue_.await_completion(request);
        });
    }

    void write_message(std::uint64_t message) {
        queue_.await_room();  // The buffer's last message has then completed.
        write_every_byte(session_.source.bytes(plan_.size, touched_.source(message)), message);
        queue_.send_from(touched_.source(message), touched_.destination(message));
    }
    // The next receive that is posted takes the same buffer.
    void read_message(std::uint64_t message) {
        const std::uint64_t offset = touched_.destination(message);
        read_every_byte(name(op), session_.destination.bytes(plan_.size, offset), message);
        queue_.receive_into(offset);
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
                if (touches()) write_message(sent + 1);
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
        queue_.expect_messages(total_, 0, op == Op::send);
        for (std::uint64_t message = 1; message <= Session::windows_ahead * window_; ++message) {
            if (touches()) queue_.receive_into(touched_.destination(message));
            queue_.repost();
        }
        barrier(session_.channel);
        for (std::uint64_t consumed = 0; consumed < total_; queue_.post_credit()) {
            for (const auto end = std::min(consumed + window_, total_); consumed < end;) {
                queue_.await_messages(++consumed);
                if (touches()) read_message(consumed);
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
    const Style style_;
    const Plan& plan_;
    const TouchedBuffers touched_;
    const std::uint64_t total_;
    const std::uint64_t window_;
    WorkQueue<op, wait> queue_;
    unsigned char* const out_mark_ = &last_byte(session_.source, plan_.size);
    const unsigned char* const in_mark_ = &last_byte(session_.destination, plan_.size);
};

// A ping-pong of large messages as an MPI library sends them. The sender announces one, the
// receiver answers, and the sender writes it. Once the Write has completed, a Send says so.
template <Wait wait>
Timing rendezvous(const Session& session, const Plan& plan) {
    constexpr std::uint64_t receives_per_round = 3;
    WorkQueue<Op::write, wait> queue(session, plan.size, session.setup.window, true);
    std::uint64_t received = 0;
    const auto await_peer = [&] {
        queue.repost();
        queue.await_messages(++received);
    };
    const auto give = [&] {
        queue.post_control_message();
        await_peer();
        queue.post(true);
        queue.await_completions();
        queue.post_control_message();
    };
    const auto take = [&] {
        await_peer();
        queue.post_control_message();
        await_peer();
    };

    queue.expect_control_messages(receives_per_round * plan.total());
    barrier(session.channel);
    Timing timing;
    if (session.role == Role::client) {
        timing = time_rounds(plan, [&](std::uint64_t) {
            give();
            take();
        });
    } else {
        for (std::uint64_t round = 0; round < plan.total(); ++round) {
            take();
            give();
        }
    }
    queue.await_completions();
    return timing;
}

Timing run_rendezvous(const Session& session, const Style& /*style*/, const Plan& plan) {
    return plan.wait == Wait::block ? rendezvous<Wait::block>(session, plan)
                                    : rendezvous<Wait::poll>(session, plan);
}

template <Op op>
Timing run_op(const Session& session, const Style& style, const Plan& plan) {
    if (plan.wait == Wait::block) return Run<op, Wait::block>(session, style, plan).run();
    if constexpr (!uses_receive(op)) {
        if (plan.wait == Wait::passive) return Run<op, Wait::passive>(session, style, plan).run();
    }
    return Run<op, Wait::poll>(session, style, plan).run();
}

// In the order of Op.
constexpr std::array runners{run_op<Op::send>, run_op<Op::write>,     run_op<Op::write_immediate>,
                             run_op<Op::read>, run_op<Op::fetch_add>, run_op<Op::compare_swap>,
                             run_rendezvous};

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

const char* reason_to_skip(const dat::Ia& ia, const Style& style, const Plan& plan) {
    const bool takes_events = uses_receive(plan.op) || plan.op == Op::rendezvous;
    if (style.busy_connections != 0 && plan.op != Op::send)
        return "busy connections carry only sends";
    if (style.touch && !uses_receive(plan.op))
        return "only send and write-imm can touch their data";
    if (plan.op == Op::rendezvous && plan.measure != Measure::latency)
        return "it has only a latency";
    if (plan.measure == Measure::gaps && takes_events)
        return "its stream also waits for the target's receives";
    if (plan.wait == Wait::passive && takes_events) {
        return "its target must take events, so cannot be passive";
    }
    if (plan.wait == Wait::block && plan.op == Op::write && plan.measure == Measure::latency) {
        return "its target gets no event to block on";
    }
    return reason_to_skip(ia, plan.op);
}

Timing run_plan(const Session& session, const Style& style, const Plan& plan) {
    if (style.touch &&
        TouchedBuffers(plan.size, session.setup.window).total_size() > session.setup.largest_size) {
        fail("the buffers are too small to touch messages of %" PRIu64 " bytes", plan.size);
    }
    fill_pattern(session.source.bytes(plan.size), plan.seed);
    std::ranges::fill(session.destination.bytes(plan.size), std::byte{0});
    Timing timing = runners[static_cast<int>(plan.op)](session, style, plan);
    if (!style.touch) check_payload(session, plan);  // Touching has checked every message.
    barrier(session.channel);
    return timing;
}

}  // namespace dapple::tools::perf
