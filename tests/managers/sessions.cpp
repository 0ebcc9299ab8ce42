// ucm's handshakes under loss, repeats and uDAPL 2.1.10's habits.
#include "tests/managers/simulation.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::verbs::ucm::simulation {
namespace {

using cm::Message;
using cm::Op;
using test::Context;

struct World : Network {
    // Delivers what is in flight, and the answers to it, but for the messages that `lost` picks.
    void deliver(const std::function<bool(const Message&)>& lost = {}) {
        while (!in_flight.empty()) {
            const Message message = take();
            if (!lost || !lost(message))
                (message.destination_qpn == 1 ? a : b).sessions.receive(message);
        }
    }
    Message take() {
        CHECK(!in_flight.empty());
        const Message first = in_flight.front();
        in_flight.pop_front();
        return first;
    }
    // Moves the clock to the next alarm. Returns false if there is none.
    bool tick() {
        Host& first = a.alarm <= b.alarm ? a : b;
        if (first.alarm == never) return false;
        now = first.alarm;
        first.sessions.advance();
        return true;
    }

    Host a{*this, 1};
    Host b{*this, 2};
};

bool all(const Message&) { return true; }

// A request as uDAPL sends it, from host 1 to host 2.
Message udapl_request(uint16_t port, uint8_t resends = 0) {
    return {.source_port = port,
            .destination_port = listening_port,
            .source_qpn = 1,
            .destination_qpn = 2,
            .source_id = port,
            .resends = resends,
            .source = {1, 100, {}, cm::QpType::rc}};
}

DAPPLE_TEST(each_connection_has_one_request_and_one_end_under_loss_and_repeats) {
    for (uint64_t seed = 0; seed < 200; ++seed) {
        const Context context("seed ", seed);
        test::Random random(seed);
        World world;
        const auto unreliable = [&](const Message& message) {
            if (random.one_in(5)) world.in_flight.push_back(message);
            return random.one_in(5);
        };
        End& client = world.a.connect(world.b);
        bool accepted = false;
        bool closed = false;
        do {
            world.deliver(unreliable);
            if (!world.b.requests.empty() && !std::exchange(accepted, true)) {
                CHECK(world.b.accept(world.b.requests.front()));
            }
            if (client.events == "E" && !std::exchange(closed, true))
                client.handshake->disconnect();
        } while (!world.in_flight.empty() || world.tick());
        CHECK_EQUAL(1, world.b.requests.size());
        CHECK_EQUAL("ED", client.events);
        CHECK_EQUAL("ED", world.b.requests.front().events);
        CHECK_EQUAL(0, world.a.sessions.records() + world.b.sessions.records());
    }
}

DAPPLE_TEST(an_unanswered_request_follows_udapls_schedule) {
    World world;
    const End& client = world.a.connect(world.b);
    for (int sends = 0; sends < 10; ++sends) {
        CHECK_EQUAL(sends, world.take().resends);
        CHECK_EQUAL("", client.events);
        world.tick();
        CHECK(world.now == Time{} + 800ms * (1 << sends));
    }
    CHECK_EQUAL("F", client.events);
    CHECK_EQUAL(CloseReason::unreachable, client.reason);
}

DAPPLE_TEST(a_lost_rejection_is_repeated_and_its_request_is_not_delivered_again) {
    World world;
    const End& client = world.a.connect(world.b);
    world.deliver();
    world.b.requests.front().handshake->reject({});
    world.deliver(all);
    world.tick();
    world.deliver();
    CHECK_EQUAL(CloseReason::peer_rejected, client.reason);
    CHECK_EQUAL(1, world.b.requests.size());
}

DAPPLE_TEST(no_listener_is_refused_with_the_requesters_type_after_the_grace) {
    World world;
    const End& client = world.a.connect(world.b, listening_port + 1);
    world.b.sessions.receive(world.take());
    CHECK_EQUAL(Op::refuse, world.in_flight.front().op);
    CHECK_EQUAL(cm::QpType::rc, world.in_flight.front().source.type);
    for (world.deliver(); client.events.empty(); world.deliver()) CHECK(world.tick());
    CHECK_EQUAL(CloseReason::refused, client.reason);
    CHECK(world.now >= Time{} + usual_timing.grace && world.now < Time{} + 2 * usual_timing.grace);
    CHECK_EQUAL(0, world.b.sessions.records());
}

DAPPLE_TEST(accepting_a_withdrawn_request_fails_without_waiting) {
    World world;
    End& client = world.a.connect(world.b);
    world.deliver();
    client.handshake.reset();
    End& server = world.b.requests.front();
    world.b.accept(server);
    world.deliver();
    CHECK_EQUAL(CloseReason::accept_failed, server.reason);
}

DAPPLE_TEST(a_port_that_udapl_uses_again_is_a_new_request) {
    World world;
    world.b.sessions.receive(udapl_request(5));
    world.b.sessions.receive(udapl_request(5, 1));
    CHECK_EQUAL(1, world.b.requests.size());
    world.b.sessions.receive(udapl_request(5));
    CHECK_EQUAL(2, world.b.requests.size());
    CHECK(!world.b.accept(world.b.requests.front()));
    CHECK(world.b.accept(world.b.requests.back()));
}

DAPPLE_TEST(a_flood_of_requests_costs_bounded_memory_and_time) {
    World world;
    for (uint32_t i = 0; i < Sessions::max_records + 1000; ++i) {
        Message request = udapl_request(5);
        request.source_qpn = i;
        world.b.sessions.receive(request);
        world.b.requests.clear();
        world.in_flight.clear();
    }
    CHECK_EQUAL(Sessions::max_records, world.b.sessions.records());
    world.tick();
    CHECK_EQUAL(0, world.b.sessions.records());
}

DAPPLE_TEST(the_loss_of_a_peer_ends_its_connections_and_no_others) {
    World world;
    const End& client = world.a.connect(world.b);
    world.deliver();
    world.b.accept(world.b.requests.front());
    world.deliver();
    world.a.sessions.lose_peer(3);
    CHECK_EQUAL("E", client.events);
    world.a.sessions.lose_peer(2);
    CHECK_EQUAL("ED", client.events);
    CHECK(!world.a.sessions.awaits_disconnect_reply());
}

}  // namespace
}  // namespace dapple::verbs::ucm::simulation
