// Guarantee 7: a peer that dies on this host is noticed with no traffic, and a slow one is kept.
// A peer that falls silent across a network is in tests/iwarp/network_test.cpp.
#include <unistd.h>

#include <csignal>

#include "tests/support/flow_link.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Nothing reports a closed port on a UD rail, so there a dead peer can only time out.
bool has_udp_rails() {
    const std::string rail = ia_name().substr(ia_name().find(':') + 1);
    return is_flow_ia() && access(("/sys/class/infiniband/" + rail).c_str(), F_OK) != 0;
}

// With the timeout out of reach, only the death itself can be what ends the connection. A flow
// needs its keepalive, and the kind of event then shows that it did not time out.
void expect_death_noticed(bool polls, const std::function<void()>& die) {
    set_setting("DAPL_PEER_TIMEOUT_MS", "3600000");
    hasten_flow_keepalives();
    Peer peer([&](Channel& parent) {
        const Side self(parent);
        parent.await();
        settle();  // most likely, the survivor is now asleep
        die();
    });
    const Side self(peer);
    const Endpoint ep = polls ? self.ep.polling() : self.ep;
    for (size_t i = 0; i < 4; ++i) ep.receive({}, i);
    peer.notify();
    expect_flushes(ep.receives, 4);
    const DAT_EVENT end = ep.connection.expect_end();
    if (has_udp_rails()) CHECK_EQUAL(DAT_CONNECTION_EVENT_DISCONNECTED, end.event_number);
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, ep.state());
    expect_no_events(ep);
    peer.kill();
}

void kill_self() { kill(getpid(), SIGKILL); }

bool answers_while_stopped() { return !is_flow_ia(); }

}  // namespace

DAPPLE_IA_TEST(a_kill_wakes_a_waiter) { expect_death_noticed(false, kill_self); }
DAPPLE_IA_TEST(a_kill_is_seen_by_a_poller) { expect_death_noticed(true, kill_self); }

DAPPLE_IA_TEST(an_exit_with_the_ia_open_is_noticed) {
    expect_death_noticed(false, [] { _exit(0); });
}

DAPPLE_IA_TEST(an_exec_is_noticed) {
    expect_death_noticed(false, [] {
        execlp("sleep", "sleep", "1000", nullptr);
        fail("cannot run sleep");
    });
}

DAPPLE_IA_TEST(a_surviving_child_does_not_hide_its_parents_death) {
    expect_death_noticed(false, [] {
        if (fork() == 0) {
            for (;;) pause();  // until the runner ends this test's process group
        }
        kill_self();
    });
}

DAPPLE_IA_TEST(the_connection_event_needs_no_look_at_the_other_evds) {
    hasten_flow_keepalives();
    Peer peer([](Channel& parent) {
        const Side self(parent);
        parent.await();
    });
    const Side self(peer);
    self.ep.receive({});
    peer.kill();
    self.ep.connection.expect_end();
    expect_flushes(self.ep.receives, 1);
}

DAPPLE_IA_TEST(a_stopped_peer_with_a_full_window_is_not_dropped, answers_while_stopped) {
    set_setting("DAPL_PEER_TIMEOUT_MS", "1000");
    constexpr size_t count = 4;
    Peer peer([](Channel& parent) {
        Side self(parent);
        const Buffer in = self.buffer(bulk_size());
        for (size_t i = 0; i < count; ++i) self.ep.receive(in, i);
        parent.meet();
        expect_successes(self.ep.receives, count);
        in.expect_pattern(1);
        parent.meet();
    });
    Side self(peer);
    const Buffer out = self.buffer(bulk_size()).fill(1);
    peer.await();
    peer.stop();
    for (size_t i = 0; i < count; ++i) self.ep.send(out, i);
    settle(std::chrono::milliseconds(2500));
    self.ep.connection.expect_empty();
    peer.resume();
    peer.notify();
    expect_successes(self.ep.requests, count);
    peer.meet();
}

DAPPLE_IA_TEST(a_stopped_peer_is_given_up_after_the_timeout, is_flow_ia) {
    hasten_flow_keepalives();
    Peer peer([](Channel& parent) {
        const Side self(parent);
        self.ep.connection.expect_end();
    });
    const Side self(peer);
    peer.stop();
    self.ep.send({});
    expect_flushes(self.ep.requests, 1);
    self.ep.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    peer.resume();
}

}  // namespace dapple::test
