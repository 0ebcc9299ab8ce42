// Failures that only the device can see.
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tests/support/os/usage.hpp"
#include "tests/verbs/plain_peer.hpp"

namespace dapple::test::lab {
namespace {

DAPPLE_TEST(a_dead_peer_is_noticed_on_an_idle_connection) {
    setenv("DAPL_PEER_TIMEOUT_MS", "1000", 1);
    Adapter adapter(ia());
    const Endpoint endpoint = adapter.endpoint();
    endpoint.receive({}, 1);
    PlainPeer peer;
    peer.connect(adapter, endpoint);
    peer.fall_silent();

    endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    endpoint.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    endpoint.requests.expect_empty();
}

DAPPLE_TEST(neither_side_of_a_live_connection_sees_the_probes) {
    setenv("DAPL_PEER_TIMEOUT_MS", "1000", 1);
    for (const char* parameters : {roce, iwarp}) {
        Link link(parameters);
        link.server.receive({}, 1);
        settle(std::chrono::milliseconds(1500));
        for (const Endpoint& end : {link.client, link.server}) {
            for (const Evd& evd : {end.connection, end.requests, end.receives}) evd.expect_empty();
        }
        link.client.perform({});
        link.server.receives.expect_completion(1);
    }
}

DAPPLE_TEST(a_failed_request_breaks_the_connection_although_nobody_polls) {
    Link link;
    const Buffer out = link.a.buffer(kib);
    const Buffer target = link.b.buffer(kib);
    // A waiter has used the CQ's notification before.
    link.client.perform({.op = Op::write, .local = out, .remote = target.remote()});
    link.client.receive({}, 1);
    Buffer forged = out;
    forged.lmr_context ^= 0x5a5a00;
    link.client.write(forged, target, 2);

    link.client.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    // Soft-RoCE calls it flushed, and hardware a protection error.
    const DAT_DTO_COMPLETION_STATUS status = link.client.requests.next_status(2);
    CHECK(status == DAT_DTO_ERR_FLUSHED || status == DAT_DTO_ERR_LOCAL_PROTECTION);
    link.client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    link.server.connection.expect_end();
}

DAPPLE_TEST(removing_the_device_under_traffic_gives_all_work_back) {
    constexpr uint64_t window = 16;
    const std::string name = ia("rx1 0");
    run("ip link add rx1 up type dummy && ip address add 203.0.113.1/24 dev rx1 && "
        "rdma link add rxe1 type rxe netdev rx1");
    // The kernel may hold a removal until the last process has closed the device.
    Peer victim([&](Channel& parent) {
        Link bystander;
        Adapter(name).close();  // librdmacm keeps a device open from its first use
        const int descriptors = count_descriptors();
        Adapter adapter(name);
        const Endpoint client = adapter.endpoint().polling();
        const Endpoint server = adapter.endpoint().polling();
        server.receive({}, 1);
        connect(client, adapter, server);
        const Buffer out = adapter.buffer(16 * kib);
        const Buffer target = adapter.buffer(16 * kib);

        uint64_t posted = 0;
        uint64_t completed = 0;
        for (bool flowing = true; flowing; ++completed) {
            for (; posted < completed + window; ++posted) client.write(out, target, posted);
            flowing = client.requests.next_status(completed) == DAT_DTO_SUCCESS;
            if (completed == window) parent.notify();
        }
        for (; completed < posted; ++completed) {
            client.requests.expect_completion(completed, DAT_DTO_ERR_FLUSHED);
        }
        server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
        for (const Endpoint& end : {client, server}) {
            end.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
            end.connection.expect_empty();
        }
        adapter.async.expect(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
        adapter.close();
        CHECK_AT_MOST(descriptors, count_descriptors());
        expect_message_passes(bystander.a, bystander.client, bystander.b, bystander.server);
    });
    victim.await();
    run("rdma link delete rxe1 && ip link delete rx1");
    victim.join();
}

DAPPLE_TEST(a_forked_child_does_not_hide_its_parents_death) {
    for (const char* parameters : {roce, iwarp}) {
        const Context context(parameters);
        const std::string name = ia(parameters);
        Peer parent([&](Channel& test) {
            const Adapter adapter(name);
            accept_from(test, adapter, adapter.endpoint());
            const pid_t child = fork();
            if (child == 0) test.put(getpid());
            for (;;) pause();
        });
        const Adapter adapter(name);
        const Endpoint endpoint = connect_to(parent, adapter.endpoint());
        const auto child = parent.get<pid_t>();
        parent.kill();
        endpoint.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        CHECK_EQUAL(0, kill(child, SIGKILL));
    }
}

DAPPLE_TEST(a_forked_child_has_its_own_ia_and_leaves_its_parents_alone) {
    Link link;
    const Buffer target = link.b.buffer(8);
    Peer child([](Channel&) {
        Link own;
        expect_message_passes(own.a, own.client, own.b, own.server);
    });
    child.join();
    link.client.perform({Op::write, link.a.buffer(8).fill(8), target.remote()});
    target.expect_pattern(8);
    expect_message_passes(link.b, link.server, link.a, link.client);
}

}  // namespace
}  // namespace dapple::test::lab
