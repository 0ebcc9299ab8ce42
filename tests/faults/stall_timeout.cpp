// DAPL_STALL_TIMEOUT_MS breaks a connection whose oldest request does not move, and no other.
#include <unistd.h>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

std::chrono::milliseconds set_timeout(int milliseconds) {
    set_setting("DAPL_STALL_TIMEOUT_MS", text(milliseconds * slowdown()).c_str());
    return std::chrono::milliseconds(milliseconds * slowdown());
}

DAPPLE_IA_TEST(a_send_that_finds_no_receive_breaks_its_connection, not_on_iwarp_device) {
    const auto timeout = set_timeout(200);
    const Capture errors(STDERR_FILENO);
    Pair pair;
    const Endpoint healthy = pair.a.endpoint();
    const Endpoint its_peer = pair.b.endpoint();
    connect(healthy, pair.b, its_peer);
    pair.client.receive({});

    const Deadline earliest(timeout);
    for (uint64_t i = 0; i < 2; ++i) pair.client.send(pair.a.buffer(8), i);
    pair.client.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    CHECK(earliest.passed());
    expect_flushes(pair.client.requests, 2);
    expect_flushes(pair.client.receives, 1);
    exchange(pair.a, healthy, pair.b, its_peer);

    const std::string log = errors.text();
    CHECK_CONTAINS(log, "DAPL_STALL_TIMEOUT_MS");
    CHECK_EQUAL(log.find("DAPL_STALL_TIMEOUT_MS"), log.rfind("DAPL_STALL_TIMEOUT_MS"));
}

DAPPLE_IA_TEST(a_read_from_a_stopped_peer_breaks_its_connection, on_soft) {
    set_timeout(200);
    set_setting("DAPL_SHM_DIRECT", "off");
    Peer peer([](Channel& parent) {
        Side side(parent);
        parent.put(side.buffer(8));
        parent.await();
    });
    Side side(peer);
    const auto source = peer.get<Buffer>();
    peer.stop();
    side.ep.read(side.buffer(8), source);
    side.ep.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    expect_flushes(side.ep.requests, 1);
    peer.kill();
}

DAPPLE_IA_TEST(finished_requests_that_nobody_collects_are_no_stall) {
    const auto timeout = set_timeout(500);
    Pair pair;
    const Buffer here = pair.a.buffer(8);
    const Buffer there = pair.b.buffer(8);
    pair.server.receive(there);
    pair.client.send(here, 1);
    pair.client.write(here, there, 2, suppressed);
    settle(2 * timeout);
    pair.client.connection.expect_empty();
    pair.client.requests.expect_completion(1);
    pair.server.receives.expect_completion(0);
    exchange(pair);
}

DAPPLE_IA_TEST(a_queue_that_drains_slowly_is_no_stall, not_on_iwarp_device) {
    const auto timeout = set_timeout(1000);
    constexpr uint64_t count = 16;
    Pair pair;
    for (uint64_t i = 0; i < count; ++i) pair.client.send({}, i);
    for (uint64_t i = 0; i < count; ++i) {
        settle(timeout / 10);
        pair.server.receive({}, i);
    }
    expect_successes(pair.client.requests, count);
    pair.client.connection.expect_empty();
}

}  // namespace
}  // namespace dapple::test
