// Connection matching by itself, on a simulated network with a simulated clock.
#include <deque>

#include "extensions/ud/matching.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

namespace ud = ib::ud;
using namespace std::chrono_literals;
using Kind = ud::Message::Kind;

struct Impairment {
    uint64_t loss_percent = 0;
    uint64_t duplicate_percent = 0;
    uint64_t longest_delay_ms = 0;
};

// The events of one connect. Its private data, both ways, is its index.
struct ConnectResult {
    int requests = 0;
    int outcomes = 0;
    std::optional<Kind> decision;
    std::optional<Kind> answer;
    std::optional<CloseReason> failure;
};

class Simulation {
public:
    static constexpr size_t hosts = 4;

    struct Host {
        Host(const ud::Policy& policy, uint64_t origin)
            : active(policy, origin, traffic), passive(policy, traffic, counters) {}

        Counters<TrafficCounter> traffic;
        Counters<AdapterCounter> counters;
        ud::ActiveSide active;
        ud::PassiveSide passive;
        bool drops_input = false;
        uint64_t requests_sent_to_it = 0;
    };

    Simulation(uint64_t seed, Impairment impairment) : random(seed), impairment_(impairment) {
        const ud::Policy policy({0, 0, 20ms, {}}, 30s);
        for (size_t i = 0; i < hosts; ++i) host.emplace_back(policy, i + 1);
    }

    void connect(size_t from, size_t to, ud::Time deadline = ud::never) {
        const auto index = static_cast<uint32_t>(results.size());
        const Bytes data = std::as_bytes(std::span(&index, 1));
        host[from].active.submit({std::make_unique<OutcomeRecorder>(results.emplace_back(), index),
                                  std::make_unique<Wire>(*this, from, to),
                                  to,
                                  {},
                                  {data.begin(), data.end()},
                                  deadline},
                                 now);
    }

    // Advances the clock from each timer or delivery to the next.
    void run_until(ud::Time end) {
        for (;;) {
            ud::Time next = deliveries_.empty() ? ud::never : deliveries_.begin()->first;
            for (const Host& one : host) {
                next = std::min({next, one.active.next_due(), one.passive.next_due()});
            }
            if (next > end || next == ud::never) break;
            now = next;
            if (!deliveries_.empty() && deliveries_.begin()->first == now) {
                deliveries_.extract(deliveries_.begin()).mapped()();
            }
            for (Host& one : host) {
                one.active.advance(now);
                one.passive.advance(now);
            }
        }
        if (end != ud::never) now = end;
    }

    void expect_nothing_left() const {
        for (const Host& one : host) {
            CHECK(one.active.idle());
            CHECK_EQUAL(one.counters[AdapterCounter::records_made],
                        one.counters[AdapterCounter::records_freed]);
        }
    }

    Random random;
    ud::Time now = ud::Time() + 1h;
    std::deque<ConnectResult> results;
    std::deque<Host> host;
    uint64_t longest_decision_ms = 100;

private:
    struct Wire final : ReturnRoute {
        Wire(Simulation& its_world, size_t sender, size_t receiver)
            : world(its_world), from(sender), to(receiver) {}
        const Address& remote() const noexcept override { return address; }
        void send(Bytes message) noexcept override { world.carry(from, to, message); }
        std::unique_ptr<Destination> destination(Zone&, Mailbox) const override { return nullptr; }

        Simulation& world;
        size_t from;
        size_t to;
        Address address;
    };

    struct OutcomeRecorder final : ud::OutcomeHandler {
        OutcomeRecorder(ConnectResult& its_result, uint32_t its_index)
            : result(its_result), index(its_index) {}
        void answered(const ud::Message& answer, const ReturnRoute&) noexcept override {
            ++result.outcomes;
            if (index_in(answer) == index) result.answer = answer.kind;
        }
        void failed(CloseReason ending) noexcept override {
            ++result.outcomes;
            result.failure = ending;
        }

        ConnectResult& result;
        uint32_t index;
    };

    static uint32_t index_in(const ud::Message& message) {
        uint32_t index = UINT32_MAX;
        if (message.private_data.size() == sizeof index) {
            std::ranges::copy(message.private_data, reinterpret_cast<std::byte*>(&index));
        }
        return index;
    }

    void within(uint64_t milliseconds, std::function<void()> action) {
        deliveries_.emplace(
            now + std::chrono::microseconds(1 + random.below(1000 * milliseconds + 1)),
            std::move(action));
    }

    void carry(size_t from, size_t to, Bytes message) {
        if (ud::Message::decode(message).value().kind == Kind::request)
            ++host[to].requests_sent_to_it;
        do {
            if (host[to].drops_input || random.below(100) < impairment_.loss_percent) continue;
            within(impairment_.longest_delay_ms,
                   [this, from, to, copy = std::vector(message.begin(), message.end())] {
                       deliver(from, to, ud::Message::decode(copy).value());
                   });
        } while (random.below(100) < impairment_.duplicate_percent);
    }

    void deliver(size_t from, size_t to, const ud::Message& message) {
        auto back = std::make_unique<Wire>(*this, to, from);
        if (message.kind == Kind::release) return host[to].passive.on_release(message, now);
        if (message.kind != Kind::request) return host[to].active.on_answer(message, *back, now);
        if (!host[to].passive.on_request(message, std::move(back), now)) return;
        const uint32_t index = index_in(message);
        ++results.at(index).requests;
        within(longest_decision_ms, [this, to, index, id = message.id] {
            const Kind kind = random.one_in(5) ? Kind::reject : Kind::accept;
            results[index].decision = kind;
            host[to].passive.answer({kind, id, 0, {}, std::as_bytes(std::span(&index, 1))});
        });
    }

    Impairment impairment_;
    std::multimap<ud::Time, std::function<void()>> deliveries_;
};

void expect_decided_once(const ConnectResult& result) {
    CHECK_EQUAL(1, result.requests);
    CHECK_EQUAL(1, result.outcomes);
    CHECK(result.answer.has_value() && result.answer == result.decision);
}

DAPPLE_TEST(each_connect_is_matched_once_through_loss_duplication_and_reordering) {
    const uint64_t first_seed = choose_seed();
    for (uint64_t seed = first_seed; seed - first_seed < rounds(60); ++seed) {
        const Context context("DAPPLE_TEST_SEED=", seed);
        Random choice(seed);
        Simulation world(seed, {choice.below(25), choice.below(40), choice.any_scale(12)});
        world.longest_decision_ms = choice.any_scale(14);
        std::vector<bool> hurried;
        for (int i = 0; i < 200; ++i) {
            hurried.push_back(choice.one_in(8));
            world.connect(choice.below(Simulation::hosts), choice.below(Simulation::hosts),
                          hurried.back() ? world.now + std::chrono::milliseconds(choice.below(500))
                                         : ud::never);
            if (choice.one_in(50))
                world.run_until(world.now + std::chrono::milliseconds(choice.any_scale(12)));
        }
        world.run_until(ud::never);
        for (size_t i = 0; i < hurried.size(); ++i) {
            const ConnectResult& result = world.results[i];
            if (hurried[i] && result.failure == CloseReason::timed_out) {
                CHECK_AT_MOST(1, result.requests);
                CHECK_EQUAL(1, result.outcomes);
            } else {
                expect_decided_once(result);
            }
        }
        world.expect_nothing_left();
    }
}

DAPPLE_TEST(on_a_good_network_nothing_is_sent_twice_and_records_go_at_once) {
    Simulation world(1, {});
    world.longest_decision_ms = 1;
    for (int i = 0; i < 1000; ++i) world.connect(0, 1);
    world.run_until(world.now + 1s);
    for (const ConnectResult& result : world.results) expect_decided_once(result);
    const Simulation::Host& peer = world.host[1];
    CHECK_EQUAL(1000, peer.requests_sent_to_it);
    CHECK_EQUAL(1001, peer.counters[AdapterCounter::records_made]);
    CHECK_EQUAL(1000, peer.counters[AdapterCounter::records_freed]);
}

DAPPLE_TEST(a_silent_peer_gets_one_window_at_a_time_and_holds_up_no_other) {
    Simulation world(1, {});
    world.longest_decision_ms = 1;
    world.host[1].drops_input = true;
    for (int i = 0; i < 1000; ++i) world.connect(0, 1);
    world.connect(0, 2);
    world.run_until(world.now + 19ms);
    CHECK_EQUAL(ud::Policy::window, world.host[1].requests_sent_to_it);
    expect_decided_once(world.results.back());

    world.results.pop_back();
    world.run_until(ud::never);
    for (const ConnectResult& result : world.results)
        CHECK(result.failure == CloseReason::unreachable);
    world.expect_nothing_left();
}

DAPPLE_TEST(the_wait_doubles_up_to_its_limit) {
    Simulation world(1, {});
    world.host[1].drops_input = true;
    world.connect(0, 1);
    uint64_t sent = 1;
    for (const int wait_us :
         {20'000, 40'000, 80'000, 160'000, 320'000, 640'000, 937'500, 937'500}) {
        world.run_until(world.now + (wait_us - 1) * 1us);
        CHECK_EQUAL(sent, world.host[1].requests_sent_to_it);
        world.run_until(world.now + 1us);
        CHECK_EQUAL(++sent, world.host[1].requests_sent_to_it);
    }
}

DAPPLE_TEST(a_consumer_may_take_far_longer_than_a_silent_peer_is_given) {
    Simulation world(1, {10, 10, 5});
    world.longest_decision_ms = 1'000'000;
    for (int i = 0; i < 10; ++i) world.connect(0, 1);
    world.run_until(ud::never);
    for (const ConnectResult& result : world.results) expect_decided_once(result);
}

DAPPLE_TEST(a_withdrawn_connect_has_no_outcome) {
    Simulation world(1, {});
    for (int i = 0; i < 100; ++i) world.connect(0, 1);
    world.host[0].active.withdraw_if([](const ud::OutcomeHandler&) { return true; }, world.now);
    world.run_until(ud::never);
    for (const ConnectResult& result : world.results) CHECK_EQUAL(0, result.outcomes);
    world.expect_nothing_left();
}

// This policy is rdma_cm's: the kernel repeats a request, even one that has been answered.
DAPPLE_TEST(a_route_that_repeats_by_itself_carries_only_answers) {
    struct Counting final : ReturnRoute {
        explicit Counting(std::vector<Kind>& log) : sent(log) {}
        const Address& remote() const noexcept override { return address; }
        void send(Bytes message) noexcept override {
            sent.push_back(ud::Message::decode(message).value().kind);
        }
        std::unique_ptr<Destination> destination(Zone&, Mailbox) const override { return nullptr; }

        std::vector<Kind>& sent;
        Address address;
    };
    Simulation::Host host(ud::Policy({0, 0, 250ms, 66s}, 1s), 1);
    std::vector<Kind> sent;
    const ud::Message request{Kind::request, {2, 1}, 1};
    const ud::Time start = ud::Time() + 1h;
    CHECK(host.passive.on_request(request, std::make_unique<Counting>(sent), start));
    host.passive.answer({Kind::accept, request.id});
    host.passive.advance(start + 66s);
    CHECK(!host.passive.on_request(request, std::make_unique<Counting>(sent), start + 66s));
    CHECK(sent == std::vector{Kind::accept, Kind::accept});
}

}  // namespace
}  // namespace dapple::test
