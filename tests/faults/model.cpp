// Random steps on several connections at once, each checked against the model in flow.hpp.
// DAPPLE_TEST_OPERATIONS sets how many requests are posted. DAPPLE_TEST_SEED repeats a failed run's
// choices, as far as timing lets it.
#include "tests/faults/flow.hpp"

namespace dapple::test {
namespace {

// One thread's connection between the two shared IAs, with a flow each way.
class ModelledConnection {
public:
    ModelledConnection(Adapter& a, Adapter& b, uint64_t seed)
        : random_(seed),
          is_soft_(a.is_soft()),
          is_iwarp_device_(is_iwarp_device(a)),
          listener_(b),
          ends_{a.endpoint(options), b.endpoint(options)},
          flows_{Flow(a, ends_[0], b, ends_[1], random_), Flow(b, ends_[1], a, ends_[0], random_)} {
    }

    void run(uint64_t requests) {
        while (posted_ < requests) {
            connect(ends_[0], listener_, ends_[1]);
            for (uint64_t phases = 1 + random_.any_scale(7); phases > 0 && posted_ < requests;
                 --phases) {
                run_phase();
            }
            disconnect();
        }
    }

private:
    static constexpr EndpointOptions options{.depth = Flow::depth, .evd_length = 1};

    // A phase has its own mix, so that there are stretches of pure polling and of none.
    void run_phase() {
        const uint64_t polling = random_.one_in(3) ? 0 : random_.below(300);
        const uint64_t receiving = random_.below(80);
        for (uint64_t steps = random_.any_scale(10); steps > 0; --steps) {
            Flow& flow = flows_[random_.below(2)];
            const uint64_t choice = random_.below(110 + receiving + polling);
            if (choice < 100) {
                flow.post_request();
                ++posted_;
            } else if (choice < 109) {
                flow.await_request();
            } else if (choice < 110) {
                flow.change_key();
            } else if (choice < 110 + receiving) {
                flow.post_receive();
            } else {
                flow.poll();
            }
        }
        Flow& flow = flows_[random_.below(2)];
        if (random_.one_in(3)) flow.go_passive();
        if (random_.one_in(4)) flow.quiesce();
    }

    void disconnect() {
        const bool graceful = random_.one_in(2);
        const bool both = random_.one_in(3);
        const size_t closer = random_.below(2);
        const Context context(graceful ? "a graceful" : "an abrupt", " disconnect by ",
                              both ? "both" : "one");
        for (Flow& flow : flows_) flow.seal();
        // On verbs, only a lone closer's own requests are sure to be drained.
        if (!graceful || !is_soft_) flows_[1 - closer].allow_failure();
        if (!graceful || (!is_soft_ && both) || is_iwarp_device_) flows_[closer].allow_failure();

        const DAT_CLOSE_FLAGS how = graceful ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG;
        ends_[closer].disconnect(how);
        if (both) ends_[1 - closer].disconnect(how);
        for (Flow& flow : flows_) {
            if (graceful) flow.supply_receives();
        }
        for (const Endpoint& end : ends_) end.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        for (Flow& flow : flows_) flow.wind_up();
        for (const Endpoint& end : ends_) {
            end.connection.expect_empty();
            CHECK_OK(dat_ep_reset(end.handle));
        }
    }

    Random random_;
    bool is_soft_;
    bool is_iwarp_device_;
    Listener listener_;
    std::array<Endpoint, 2> ends_;
    std::array<Flow, 2> flows_;
    uint64_t posted_ = 0;
};

void run_model(size_t lane_count) {
    // Soft-RoCE stalls for good if it resends while a fenced Read or atomic is outstanding. Its
    // timer may fire with nothing lost, so it gets the longest.
    if (on_soft_roce()) set_setting("DAPL_ACK_TIMER", "31");
    const uint64_t requests = count_from_environment("DAPPLE_TEST_OPERATIONS", rounds(20'000));
    const uint64_t seed = choose_seed();
    allow_time(std::chrono::seconds(120 + requests / 1000));
    note(text(requests, " requests, DAPPLE_TEST_SEED=", seed));
    Adapter a;
    Adapter b;
    std::deque<ModelledConnection> lanes;
    for (size_t i = 0; i < lane_count; ++i) lanes.emplace_back(a, b, seed * 16 + i);
    std::vector<Thread> threads;
    threads.reserve(lane_count);
    for (ModelledConnection& lane : lanes) {
        threads.emplace_back([&] { lane.run((requests + lane_count - 1) / lane_count); });
    }
    threads.clear();
    a.async.expect_empty();
    b.async.expect_empty();
}

}  // namespace

DAPPLE_IA_TEST(one_thread) { run_model(1); }
DAPPLE_IA_TEST(three_threads) { run_model(3); }

}  // namespace dapple::test
