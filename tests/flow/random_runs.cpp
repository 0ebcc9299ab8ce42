// Whole connections on random rails with random faults. DAPPLE_TEST_RUNS sets how many there are,
// and DAPPLE_TEST_SEED the first seed.
#include "tests/flow/simulation.hpp"

namespace dapple::soft::flow {
namespace {

using test::Random;

Path random_path(Random& random, Checksum checksum) {
    const auto sometimes = [&](uint64_t value) { return random.one_in(3) ? value : 0; };
    Path path{.delay = 1us * (1 + random.any_scale(11)),
              .jitter = 1us * sometimes(random.any_scale(11)),
              .megabits = uint64_t{100} << random.below(8),
              .queue_limit = 16 * kib + random.any_scale(20),
              .loss = sometimes(random.below(150)),
              .duplication = sometimes(random.below(200))};
    if (checksum != Checksum::none) path.corruption = sometimes(random.below(50));
    if (random.one_in(4)) path.mark_above = random.any_scale(16);
    if (random.one_in(6)) path.mtu = safe_packet_size + random.any_scale(12);
    return path;
}

SimulatedRail random_rail(Random& random) {
    constexpr std::array<uint16_t, 6> sizes{smallest_packet_size, 1024, 1472, 1472, 4096,
                                            largest_packet_size};
    const SubflowSpec spec{.packet_size = sizes[random.below(sizes.size())],
                           .peer_buffer = static_cast<uint32_t>(4 * kib << random.below(11)),
                           .checksum = random.one_in(4) ? Checksum::none : Checksum::crc32c,
                           .is_proven = random.one_in(2)};
    return {random_path(random, spec.checksum), random_path(random, spec.checksum), spec};
}

// Starts a stream from `end`, and returns its length. A few streams are longer than the window.
uint64_t start_stream(End& end, Random& random) {
    const uint64_t length =
        random.one_in(40) ? 2 * mib + random.below(mib) : random.below(kib << random.below(10));
    end.write_size = 1 + length / 1000 + random.any_scale(16);
    if (random.one_in(3)) {
        end.peer->pace_reader(1 + length / 100 + random.any_scale(16),
                              10us * (1 + random.any_scale(9)));
    }
    end.write(length);
    return length;
}

// Cuts and mends rails and stops the programs, and leaves at least one rail working.
void disturb(Simulation& world, const Connection& connection) {
    Random& random = world.random;
    for (uint64_t count = random.below(8); count != 0; --count) {
        world.run_for(1us * random.any_scale(16));
        SimulatedRail& rail = world.rails[random.below(world.rails.size())];
        End& end = random.one_in(2) ? connection.client : connection.server;
        switch (random.below(5)) {
            case 0: rail.set_cut(true); break;
            case 1: rail.forth.is_cut = true; break;
            case 2: rail.back.is_cut = true; break;
            case 3: rail.set_cut(false); break;
            default:
                end.stop();
                world.run_for(1us * random.any_scale(20));
                end.resume();
        }
    }
    world.rails[random.below(world.rails.size())].set_cut(false);
}

// The timeouts are longer than this, so a flow that only one of them would end is a failure.
constexpr Duration patience = 5min;

void await(Simulation& world, const End& end, const std::function<bool()>& is_done,
           test::Where where = {}) {
    if (world.run_until(is_done, patience)) return;
    test::fail(test::text("the flow has stalled\n", end.describe(), "\n", end.peer->describe()),
               where);
}

void finish_with_one_close(Simulation& world, End& closer, End& other, uint64_t length) {
    closer.close_after_writing();
    const auto is_over = [&] {
        return closer.flow.has_ended() && other.flow.has_ended() && other.bytes_read() == length;
    };
    await(world, closer, is_over);
    CHECK_EQUAL(Flow::State::closed_by_peer, other.flow.state());
    CHECK(other.flow.peers_last_word() == closer.last_word());
    other.close();
}

void finish_with_crossing_closes(Simulation& world, End& first, End& second) {
    first.close();
    world.run_for(1us * world.random.any_scale(8));
    second.close();
    await(world, first, [&] { return first.flow.has_ended() && second.flow.has_ended(); });
}

void run(uint64_t seed) {
    Simulation world(0, seed);
    Random& random = world.random;
    world.rails.resize(1 + random.below(random.one_in(2) ? 2 : max_rails));
    for (SimulatedRail& rail : world.rails) rail = random_rail(random);
    world.spare_blocks = random.one_in(2) ? 64 : static_cast<int32_t>(random.below(4));
    world.timeouts = {.peer = 2 * patience, .linger = 2 * patience};

    const Connection connection = world.connect();
    End& client = connection.client;
    End& server = connection.server;
    const uint64_t forth = start_stream(client, random);
    const uint64_t back = start_stream(server, random);
    disturb(world, connection);

    if (!random.one_in(3)) {
        const auto is_idle = [&] {
            return server.bytes_read() == forth && client.flow.output.acknowledged() == forth &&
                   client.bytes_read() == back && server.flow.output.acknowledged() == back;
        };
        await(world, client, is_idle);
    }
    if (random.one_in(3)) {
        finish_with_crossing_closes(world, client, server);
    } else {
        finish_with_one_close(world, client, server, forth);
    }
    for (End* end : {&client, &server}) {
        CHECK_EQUAL(Flow::State::closed, end->flow.state());
        end->check_blocks_returned();
    }
}

DAPPLE_TEST(deliver_each_byte_once_and_in_order) {
    const uint64_t first = test::count_from_environment("DAPPLE_TEST_SEED", 1);
    const uint64_t runs = test::count_from_environment("DAPPLE_TEST_RUNS", 1000);
    test::allow_time(std::chrono::seconds(120 + runs));
    for (uint64_t seed = first; seed - first < runs; ++seed) {
        const test::Context context("DAPPLE_TEST_SEED=", seed);
        run(seed);
    }
    test::note(test::text(runs, " runs"));
}

}  // namespace
}  // namespace dapple::soft::flow
