// What a flow does when a rail or the peer falls silent. All times are virtual.
#include "tests/flow/simulation.hpp"

namespace dapple::soft::flow {
namespace {

DAPPLE_TEST(a_cut_stalls_a_transfer_for_at_most_20_ms) {
    for (const auto direction : {&SimulatedRail::forth, &SimulatedRail::back}) {
        for (size_t rail = 0; rail < 2; ++rail) {
            Simulation world(2);
            const auto [client, server] = world.connect();
            client.write(endless);
            world.run_for(20ms);
            (world.rails[rail].*direction).is_cut = true;
            const uint64_t before = server.bytes_read();
            world.run_for(50ms);
            CHECK(server.bytes_read() - before > 3 * mib);
            CHECK_AT_MOST(20'000, server.longest_stall / 1us);
            CHECK(!client.subflow(rail).is_up());
            CHECK(client.subflow(1 - rail).is_up());
        }
    }
}

DAPPLE_TEST(a_cut_delays_a_short_message_by_at_most_20_ms) {
    Simulation world(2);
    world.rails[1].forth.delay = 200us;
    const auto [client, server] = world.connect();
    for (uint64_t count = 1; count <= 100; ++count) {
        world.rails[0].set_cut(count > 50);
        client.write(8);
        world.run_for(20ms);
        CHECK_EQUAL(8 * count, server.bytes_read());
    }
}

DAPPLE_TEST(a_stopped_peer_condemns_no_rail) {
    Simulation world(3);
    world.rails[2].back.delay = 2ms;
    const auto [client, server] = world.connect();
    client.write(8 * mib);
    world.run_for(10ms);
    server.stop();
    world.run_for(10s);
    for (const Subflow& subflow : client.flow.subflows()) CHECK(subflow.is_up());
    server.resume();
    world.run_for(1s);
    CHECK_EQUAL(8 * mib, server.bytes_read());
    CHECK_EQUAL(0, client.rails_reported_down + server.rails_reported_down);
}

DAPPLE_TEST(a_rail_that_returns_is_reported_and_used) {
    Simulation world(2);
    for (SimulatedRail& rail : world.rails) rail.forth.megabits = 100;
    const auto [client, server] = world.connect();
    client.write(endless);
    world.run_for(50ms);
    world.rails[1].set_cut(true);
    world.run_for(400ms);
    CHECK_EQUAL(Subflow::State::down, client.subflow(1).state());
    world.rails[1].set_cut(false);
    world.run_for(600ms);
    CHECK_EQUAL(1, client.rails_reported_down);
    CHECK_EQUAL(1, client.rails_reported_up);
    const uint64_t before = world.rails[1].forth.bytes_carried;
    world.run_for(100ms);
    CHECK(world.rails[1].forth.bytes_carried - before > mib);
}

DAPPLE_TEST(only_a_refusal_on_the_last_rail_ends_the_flow) {
    Simulation world(2);
    Flow& flow = world.connect().client.flow;
    flow.on_refused(0, world.now());
    CHECK(flow.is_active());
    flow.on_refused(1, world.now());
    CHECK_EQUAL(Flow::State::reset, flow.state());
}

DAPPLE_TEST(a_silent_peer_is_given_up_after_the_timeout) {
    for (const uint64_t bytes : {0, 100}) {
        Simulation world(2);
        const auto [client, server] = world.connect();
        server.stop();
        client.write(bytes);
        world.run_for(world.timeouts.peer - 1ms);
        CHECK(client.flow.is_active());
        world.run_for(2ms);
        CHECK_EQUAL(Flow::State::timed_out, client.flow.state());
        server.resume();
        CHECK_EQUAL(Flow::State::reset, server.flow.state());
    }
}

DAPPLE_TEST(an_idle_flow_lives_on_and_holds_no_block) {
    Simulation world(2);
    const auto [client, server] = world.connect();
    client.write(mib);
    world.run_for(10 * world.timeouts.peer);
    for (End* end : {&client, &server}) {
        CHECK(end->flow.is_active());
        end->check_blocks_returned();
    }
}

DAPPLE_TEST(a_sender_that_was_stopped_still_resends_promptly) {
    Simulation world(1);
    const auto [client, server] = world.connect();
    client.write(8);
    client.stop();
    world.run_for(20s);
    client.resume();
    world.run_for(1ms);
    world.rails[0].forth.packets_to_drop = 1;
    client.write(8);
    world.run_for(2s);
    CHECK_EQUAL(16, server.bytes_read());
}

}  // namespace
}  // namespace dapple::soft::flow
