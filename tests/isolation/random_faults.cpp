// Healthy clients keep using one server while others are stopped, frozen, killed, evicted and
// continued at random. DAPPLE_TEST_FAULTS sets the number of faults.
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "tests/isolation/freezer.hpp"
#include "tests/isolation/storage.hpp"

namespace dapple::test::storage {
namespace {

enum class State { running, stopped, frozen };
enum class Fault { stop, freeze, kill, evict };

Scoreboard& map_scoreboard() {
    void* const memory = mmap(nullptr, sizeof(Scoreboard), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return *static_cast<Scoreboard*>(memory);
}

double p99(Delays& delays) {
    const std::span all(delays.microseconds.data(),
                        std::min(delays.count.load(), delays.microseconds.size()));
    CHECK(!all.empty());
    const auto place = all.begin() + static_cast<ptrdiff_t>(all.size() * 99 / 100);
    std::ranges::nth_element(all, place);
    return *place;
}

// This process opens no IA, so that it can fork a new client at any time.
class Scenario {
public:
    explicit Scenario(uint64_t seed) : random_(seed) {
        scoreboard_.repeating = client_count;
        if (!can_freeze()) note("no client is frozen: " + freezers_.front().obstacle());
        for (size_t client = 0; client < client_count; ++client) start(client);
        for (size_t client = 0; client < client_count; ++client) await_rounds(client, 10);
    }

    void run_calmly(uint64_t rounds) {
        scoreboard_.phase = Phase::calm;
        for (uint64_t i = 0; i < rounds; i += rounds_per_step) await_healthy_rounds();
    }

    void run_with_faults(uint64_t count) {
        scoreboard_.phase = Phase::faulty;
        for (uint64_t faults = 0; faults < count;) {
            const Context context("fault ", faults);
            const size_t client = healthy_count + random_.below(client_count - healthy_count);
            if (states_[client] == State::running) {
                if (random_.one_in(2)) await_repeated_writes(client);
                const std::array choices{Fault::stop, can_freeze() ? Fault::freeze : Fault::stop,
                                         Fault::kill, Fault::evict};
                inflict(choices[random_.below(choices.size())], client);
                ++faults;
            } else if (random_.one_in(2)) {
                inflict(random_.one_in(4) ? Fault::kill : Fault::evict, client);
                ++faults;
            } else {
                resume(client);
            }
            await_healthy_rounds();
            // Without this wait, the next fault may find the client still connecting.
            if (states_[client] == State::running && !random_.one_in(4)) await_rounds(client, 1);
        }
    }

    void finish() {
        for (size_t client = 0; client < client_count; ++client) resume(client);
        for (size_t client = 0; client < client_count; ++client) await_rounds(client, 2);
        scoreboard_.phase = Phase::finished;
        for (std::optional<Peer>& client : clients_) client->join();
        server_.put(client_count);
        server_.join();
        // scripts/bench reads this line.
        note(text("healthy p99 in microseconds: ", p99(scoreboard_.calm), " without faults, ",
                  p99(scoreboard_.faulty), " with faults"));
    }

private:
    static constexpr uint64_t rounds_per_step = 5;

    bool can_freeze() const { return freezers_.front().obstacle().empty(); }
    Freezer& freezer_of(size_t client) { return freezers_[client - healthy_count]; }

    void start(size_t client) {
        const uint64_t seed = random_.next();
        clients_[client].emplace(
            [&](Channel& /*parent*/) { run_client(service_, client, seed, scoreboard_); });
    }

    void inflict(Fault fault, size_t client) {
        switch (fault) {
            case Fault::stop:
                clients_[client]->stop();
                states_[client] = State::stopped;
                break;
            case Fault::freeze:
                freezer_of(client).freeze(clients_[client]->pid());
                states_[client] = State::frozen;
                break;
            case Fault::kill:
                clients_[client]->kill();
                if (states_[client] == State::frozen) freezer_of(client).thaw();
                states_[client] = State::running;
                start(client);
                break;
            case Fault::evict:
                server_.put(client);
                server_.await();
                break;
        }
        scoreboard_.repeating = client_count;
    }

    void resume(size_t client) {
        if (states_[client] == State::stopped) clients_[client]->resume();
        if (states_[client] == State::frozen) freezer_of(client).thaw();
        states_[client] = State::running;
    }

    // Whatever is stopped or frozen stays so meanwhile, so a client that it starves fails the test.
    void await_healthy_rounds() {
        for (size_t client = 0; client < healthy_count; ++client) {
            await_rounds(client, rounds_per_step);
        }
    }

    void await_rounds(size_t client, uint64_t count) {
        await_progress(client, scoreboard_.rounds[client], count);
    }

    void await_repeated_writes(size_t client) {
        scoreboard_.repeating = client;
        await_progress(client, scoreboard_.repeated_writes, 3);
    }

    void await_progress(size_t client, const std::atomic<uint64_t>& done, uint64_t count) {
        const Context context("client ", client);
        const uint64_t goal = done + count;
        sleep_until(
            [&] {
                // A channel becomes readable here only when its process has ended.
                check(!server_.readable(), "the server lives");
                check(!clients_[client]->readable(), "the client lives");
                return done >= goal;
            },
            "the client to be served");
    }

    Random random_;
    Scoreboard& scoreboard_ = map_scoreboard();
    std::array<Freezer, client_count - healthy_count> freezers_;
    Peer server_{[this](Channel& control) { run_server(control, scoreboard_); }};
    Service service_ = server_.get<Service>();
    std::array<std::optional<Peer>, client_count> clients_;
    std::array<State, client_count> states_{};
};

}  // namespace

DAPPLE_IA_TEST(healthy_clients_are_served_correctly_while_others_fail, on_soft) {
    become_ordinary_user();
    const uint64_t faults = count_from_environment("DAPPLE_TEST_FAULTS", 40);
    allow_time(std::chrono::seconds(120 + faults));
    const uint64_t seed = choose_seed();
    const Context context("DAPPLE_TEST_SEED=", seed);
    Scenario scenario(seed);
    scenario.run_calmly(std::min<uint64_t>(5 * faults, 2000));
    scenario.run_with_faults(faults);
    scenario.finish();
}

}  // namespace dapple::test::storage
