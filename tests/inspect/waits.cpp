// datinfo --pid names what a connection is waiting for.
#include <cstdlib>

#include "tests/faults/faulting_call.hpp"
#include "tests/inspect/datinfo.hpp"
#include "tests/support/paused_progress.hpp"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;

std::string await_cause(const char* wait, const std::string& cause, Where where = {}) {
    return await_report(text("\"", wait, R"(":{"cause":")", cause, "\""), "--json", where);
}

// Only shared memory shows that the peer is running.
const char* cause_for_no_receive(const Endpoint& endpoint) {
    if (endpoint.link() == "verbs") return "device_or_peer_receive";
    return endpoint.link() == "shm" ? "peer_receive" : "peer_receive_or_stopped";
}

double seconds_waited() {
    const std::string label = R"("seconds":)";
    const std::string output = await_report(R"("request_wait":{)", "--json");
    const size_t at = output.find(label, output.find(R"("request_wait":{)"));
    return std::strtod(&output.at(at + label.size()), nullptr);
}

// Offers memory, and then makes no call until it is told to end.
void offer_memory(Channel& parent) {
    Side self(parent);
    parent.put(self.buffer(bulk_size()));
    parent.await();
}

// The short Send waits at its receiver, and the long one at its sender.
DAPPLE_IA_TEST(a_send_with_no_receive, not_on_iwarp_device) {
    for (const size_t size : {size_t{8}, 64 * kib}) {
        const Context context("size ", size);
        Pair pair;
        pair.client.send(pair.a.buffer(size), 0x2a);
        await_cause("request_wait", cause_for_no_receive(pair.client));
        if (pair.a.is_soft()) await_cause("arrival_wait", "receive");
        const std::string output = await_report("posted no receive");
        CHECK_CONTAINS(output, text("oldest    send of ", size, " bytes, cookie 0x2a\n"));
        CHECK_CONTAINS(output, "requests  1 outstanding");

        pair.server.receive(pair.b.buffer(size));
        pair.client.requests.expect_completion(0x2a);
        CHECK_EQUAL(0, occurrences(report(), "WAITING"));
    }
}

DAPPLE_IA_TEST(an_empty_srq, not_on_iwarp_device) {
    Adapter a;
    Adapter b;
    DAT_SRQ_HANDLE srq = b.srq(4);
    const Endpoint client = a.endpoint();
    connect(client, b, b.endpoint({.srq = srq}));
    DAT_LMR_TRIPLET room = b.buffer(8).local();
    CHECK_OK(dat_srq_post_recv(srq, 1, &room, cookie(0)));
    CHECK_CONTAINS(report(), text("SRQ ", hex(srq), ": 1 outstanding, depth 4, endpoints 1\n"));

    // The receiver never polls, so on a device only datinfo collects the first completion.
    client.perform({Op::send, a.buffer(8)});
    client.send(a.buffer(8));
    await_report(text("SRQ ", hex(srq), ": EMPTY"));
    await_cause("request_wait", cause_for_no_receive(client));
    if (a.is_soft()) await_report("a message from the peer: the SRQ is empty, at least ");
}

// A device goes on serving a stopped process.
DAPPLE_IA_TEST(a_stopped_peer, on_soft) {
    Peer peer(offer_memory);
    Side self(peer);
    const Buffer there = peer.get<Buffer>().first(8);
    peer.stop();
    self.ep.read(self.buffer(8), there, 7);
    const bool shm = self.ep.link() == "shm";
    await_cause("request_wait", shm ? "peer_stopped" : "peer_silent");
    CHECK_CONTAINS(await_report(shm ? "the peer's process is stopped" : "as if stopped"),
                   text("read of 8 bytes at ", hex(there.data), ", key ", hex(there.rmr_context)));

    const std::string refusal = report("", peer.pid());
    CHECK_CONTAINS(refusal, text("process ", peer.pid(), " is stopped"));
    CHECK_CONTAINS(refusal, "exit 1");
    peer.resume();
    self.ep.requests.expect_completion(7);
    CHECK_CONTAINS(report("", peer.pid()), "exit 0");
    peer.notify();
}

DAPPLE_IA_TEST(a_full_socket, on_tcp) {
    Peer peer(offer_memory);
    Side self(peer);
    const auto there = peer.get<Buffer>();
    peer.stop();
    self.ep.write(self.buffer(there.size), there);
    await_cause("request_wait", "socket_full");
    CHECK_CONTAINS(await_report("the socket is full"), "rail      127.0.0.1: up, round_trip_us ");
    peer.resume();
    self.ep.requests.expect_completion(0);
    peer.notify();
}

DAPPLE_IA_TEST(a_full_ring, on_shm) {
    Peer peer([](Channel& parent) {
        Side self(parent);
        const Buffer memory = self.buffer(2 * mib);  // twice what a ring holds
        {
            const PausedProgress paused;
            parent.put(memory);
            parent.await();
        }
        parent.await();
    });
    Side self(peer);
    const auto there = peer.get<Buffer>();
    self.ep.write(self.buffer(there.size), there);
    await_cause("request_wait", "link_full");
    peer.notify();
    self.ep.requests.expect_completion(0);
    peer.notify();
}

DAPPLE_IA_TEST(a_lock_held_through_a_page_fault_is_not_waited_for) {
    Pair pair;
    const FaultingCall fault = hold_lock(pair.client);
    const std::string output = await_report("a thread is holding");
    CHECK_CONTAINS(output, text("Endpoint ", hex(pair.client.handle), ": connected to "));
    CHECK_CONTAINS(output, text("Endpoint ", hex(pair.server.handle), ": connected from "));
}

// A device keeps no time, so there the age counts from the first report.
DAPPLE_IA_TEST(the_age_of_a_wait_is_a_lower_bound, not_on_iwarp_device) {
    Pair pair;
    const Buffer message = pair.a.buffer(8);
    for (int round = 0; round < 2; ++round) {
        const auto before_post = std::chrono::steady_clock::now();
        pair.client.send(message);
        if (!pair.a.is_soft() || round != 0) seconds_waited();
        settle(400ms);
        const double age = seconds_waited();
        const std::chrono::duration<double> bound = std::chrono::steady_clock::now() - before_post;
        CHECK(age >= 0.4 && age <= bound.count());
        pair.server.receive(pair.b.buffer(8));
        pair.client.requests.expect_completion(0);
    }
}

DAPPLE_IA_TEST(a_suppressed_request_is_not_taken_for_a_stuck_one) {
    Pair pair;
    const Buffer there = pair.b.buffer(8);
    pair.client.write(pair.a.buffer(8).fill(1), there, 0, suppressed);
    there.await_pattern(1);
    sleep_until(
        [] {
            const std::string output = report();
            return output.ends_with("exit 0") &&
                   occurrences(output, "WAITING") == occurrences(output, "it may be complete");
        },
        "a report that blames nothing");
}

}  // namespace
}  // namespace dapple::test
