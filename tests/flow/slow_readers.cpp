// A reader that takes nothing holds its writer back, and does no other harm. All times are virtual.
#include "tests/flow/simulation.hpp"

namespace dapple::soft::flow {
namespace {

void pause_reader(End& end) { end.pace_reader(0, 1h); }
void resume_reader(End& end) { end.pace_reader(endless, 1h); }

DAPPLE_TEST(are_sent_one_window) {
    Simulation world(2);
    const auto [client, server] = world.connect();
    pause_reader(server);
    client.write(endless);
    world.run_for(1s);
    CHECK_EQUAL(StreamBuffer::capacity, client.flow.output.sent());
    CHECK_EQUAL(StreamBuffer::capacity, server.flow.input.received());
}

DAPPLE_TEST(with_no_spare_block_are_not_taken_for_dead) {
    Simulation world(2);
    world.spare_blocks = 0;
    const auto [client, server] = world.connect();
    pause_reader(server);
    client.write(mib);
    world.run_for(2 * world.timeouts.peer);
    CHECK(client.flow.is_active());
    CHECK_EQUAL(0, client.rails_reported_down);
    resume_reader(server);
    world.run_for(1s);
    CHECK_EQUAL(mib, server.bytes_read());
}

DAPPLE_TEST(with_no_spare_block_get_more_as_soon_as_they_read) {
    Simulation world(1);
    world.spare_blocks = 0;
    const auto [client, server] = world.connect();
    pause_reader(server);
    client.write(mib);
    world.run_for(2s);
    resume_reader(server);
    world.run_for(30ms);
    CHECK_EQUAL(mib, server.bytes_read());
}

DAPPLE_TEST(whose_news_of_room_is_lost_are_asked_even_while_they_send) {
    Simulation world(1);
    const auto [client, server] = world.connect();
    pause_reader(server);
    client.write(3 * mib);
    world.run_for(105ms);
    world.rails[0].back.packets_to_drop = 1;
    resume_reader(server);
    for (int count = 0; count < 50; ++count) {
        server.write(8);
        world.run_for(1ms);
    }
    CHECK_EQUAL(3 * mib, server.bytes_read());
}

DAPPLE_TEST(that_both_close_do_not_wait_for_each_other) {
    Simulation world(1);
    const auto [client, server] = world.connect();
    for (End* end : {&client, &server}) {
        pause_reader(*end);
        end->write(3 * mib);
    }
    world.run_for(100ms);
    client.close();
    server.close();
    world.run_for(1ms);
    CHECK_EQUAL(Flow::State::closed, client.flow.state());
    CHECK_EQUAL(Flow::State::closed, server.flow.state());
}

DAPPLE_TEST(hold_up_a_close_only_for_the_linger_time) {
    Simulation world(1);
    const auto [client, server] = world.connect();
    pause_reader(server);
    client.write(3 * mib);
    world.run_for(100ms);
    client.close();
    world.run_for(world.timeouts.linger - 1ms);
    CHECK_EQUAL(Flow::State::closing, client.flow.state());
    world.run_for(2ms);
    CHECK_EQUAL(Flow::State::closed, client.flow.state());
    CHECK_EQUAL(Flow::State::reset, server.flow.state());
    client.check_blocks_returned();
}

}  // namespace
}  // namespace dapple::soft::flow
