// How fast a flow sends, and on which rail. All times are virtual.
#include "tests/flow/simulation.hpp"

namespace dapple::soft::flow {
namespace {

uint64_t megabits_of(uint64_t bytes, Duration time) { return 8 * bytes / (time / 1us); }

DAPPLE_TEST(unequal_rails_give_nine_tenths_of_their_sum) {
    for (size_t slow = 0; slow < 2; ++slow) {
        Simulation world(2);
        world.rails[slow].forth.megabits = 250;
        const auto [client, server] = world.connect();
        client.write(endless);
        world.run_for(50ms);
        const uint64_t before = server.bytes_read();
        world.run_for(200ms);
        const uint64_t rate = megabits_of(server.bytes_read() - before, 200ms);
        test::note(test::text(rate, " of 1250 Mbit/s"));
        CHECK(rate >= 1125);
    }
}

DAPPLE_TEST(short_messages_take_the_quickest_rail) {
    for (size_t quick = 0; quick < 3; ++quick) {
        Simulation world(3);
        for (SimulatedRail& rail : world.rails) rail.forth.delay = 200us;
        world.rails[quick].forth.delay = 20us;
        const auto [client, server] = world.connect();
        uint64_t late = 0;
        for (uint64_t count = 1; count <= 500; ++count) {
            client.write(8);
            world.run_for(50us);
            late += server.bytes_read() == 8 * count ? 0 : 1;
            world.run_for(1ms);
        }
        CHECK_AT_MOST(3, late);
    }
}

DAPPLE_TEST(a_receiver_is_told_of_what_the_window_holds_back) {
    Simulation world(1);
    const auto [client, server] = world.connect();
    client.write(8);
    CHECK(!world.run_until([&flow = server.flow] { return flow.expects_input(); }, 10ms));

    // No acknowledgement gets back, so the window stays full.
    world.rails[0].back.is_cut = true;
    client.write(mib);
    world.run_for(5ms);
    CHECK(server.bytes_read() < mib && server.flow.expects_input());

    world.rails[0].back.is_cut = false;
    world.run_for(1s);
    CHECK_EQUAL(8 + mib, server.bytes_read());
    CHECK(!server.flow.expects_input());
}

// Starts a transfer whose window has grown to the receiver's buffer.
Connection at_full_window(Simulation& world) {
    const Connection connection = world.connect();
    connection.client.write(endless);
    world.run_for(20ms);
    CHECK_EQUAL(world.rails[0].spec.peer_buffer, connection.client.subflow(0).window());
    return connection;
}

void expect_one_halving(Simulation& world, const Subflow& subflow) {
    const uint32_t full = world.rails[0].spec.peer_buffer;
    CHECK(world.run_until([&] { return subflow.window() != full; }, 5ms));
    CHECK_EQUAL(full / 2, subflow.window());
    CHECK(!world.run_until([&] { return subflow.window() < full / 2; }, 10ms));
    CHECK(subflow.window() > full / 2);
}

DAPPLE_TEST(a_burst_of_losses_halves_the_window_once) {
    Simulation world(1);
    const Subflow& subflow = at_full_window(world).client.subflow(0);
    world.rails[0].forth.packets_to_drop = 5;
    expect_one_halving(world, subflow);
    CHECK_EQUAL(5, subflow.counters.resends);
}

DAPPLE_TEST(marks_halve_the_window_with_no_resend) {
    Simulation world(1);
    const Subflow& subflow = at_full_window(world).client.subflow(0);
    world.rails[0].forth.mark_above = 0;
    world.run_for(400us);
    world.rails[0].forth.mark_above = UINT64_MAX;
    expect_one_halving(world, subflow);
    CHECK(subflow.counters.congestion_marks > 1);
    CHECK_EQUAL(0, subflow.counters.resends);
}

DAPPLE_TEST(flows_share_a_bottleneck) {
    for (const size_t count : {4, 32}) {
        Simulation world(1);
        world.rails[0].back.jitter = 20us;
        std::vector<Connection> connections;
        while (connections.size() < count) {
            connections.push_back(world.connect());
            connections.back().client.write(endless);
        }
        world.run_for(500ms);
        uint64_t total = 0;
        uint64_t least = UINT64_MAX;
        for (const Connection& connection : connections) {
            total += connection.server.bytes_read();
            least = std::min(least, connection.server.bytes_read());
        }
        test::note(test::text(count, " flows: ", megabits_of(total, 500ms),
                              " of 1000 Mbit/s; the slowest has ", 100 * least * count / total,
                              "% of its share"));
        CHECK(world.rails[0].forth.overflows != 0);
        CHECK(megabits_of(total, 500ms) >= 850);
        CHECK(least >= total / count / 2);
    }
}

DAPPLE_TEST(no_more_is_in_flight_than_the_receivers_buffer_holds) {
    Simulation world(1);
    const SubflowSpec& spec = world.rails[0].spec;
    const auto [client, server] = at_full_window(world);
    const uint64_t probes_before = client.subflow(0).counters.probes;
    server.stop();
    world.run_for(100ms);
    const uint64_t probes = client.subflow(0).counters.probes - probes_before;
    CHECK(server.bytes_waiting() > spec.peer_buffer / 2);
    CHECK_AT_MOST(spec.peer_buffer + spec.packet_size + probes * safe_packet_size,
                  server.bytes_waiting());
}

DAPPLE_TEST(packets_shrink_to_the_path_and_grow_again) {
    for (const uint16_t mtu : {1472, 1372, 1232}) {
        Simulation world(1);
        world.rails[0].spec.packet_size = largest_packet_size;
        world.rails[0].forth.mtu = mtu;
        const auto [client, server] = world.connect();
        client.write(mib);
        world.run_for(100ms);
        CHECK_EQUAL(mib, server.bytes_read());
        CHECK_EQUAL(mtu, client.subflow(0).packet_size());
        world.rails[0].forth.mtu = largest_packet_size;
        world.run_for(1min);
        client.write(mib);
        world.run_for(100ms);
        CHECK_EQUAL(largest_packet_size, client.subflow(0).packet_size());
    }
}

}  // namespace
}  // namespace dapple::soft::flow
