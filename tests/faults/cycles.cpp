// Making and ending things again and again leaves memory, descriptors and threads flat.
// DAPPLE_TEST_CYCLES sets the number of connections.
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

struct ResourceUse {
    int64_t heap = heap_bytes();
    int64_t resident = resident_bytes();
    int descriptors = count_descriptors();
    size_t threads = list_threads().size();
    int mappings = count_mappings("/memfd:");
};

// The allowances are fixed, so a leak of a few bytes a cycle shows in a long run.
void expect_flat(uint64_t count, const std::function<void(uint64_t)>& cycle) {
    constexpr int64_t heap_allowance = 24 * kib;
    constexpr int64_t resident_allowance = 4 * mib;
    for (uint64_t i = 0; i < rounds(100); ++i) cycle(i);
    settle();
    const ResourceUse before;
    for (uint64_t i = 0; i < count; ++i) cycle(i);
    // The far end of the last connection may still be on its way out.
    const Deadline deadline;
    ResourceUse after;
    for (; !deadline.passed(); after = ResourceUse()) {
        if (after.descriptors <= before.descriptors && after.threads <= before.threads &&
            after.mappings <= before.mappings) {
            break;
        }
        settle();
    }
    note(text(count, " cycles: heap ", after.heap - before.heap, " bytes more, resident ",
              after.resident - before.resident));
    CHECK_AT_MOST(before.descriptors, after.descriptors);
    CHECK_AT_MOST(before.threads, after.threads);
    CHECK_AT_MOST(before.mappings, after.mappings);
    CHECK_AT_MOST(heap_allowance, after.heap - before.heap);
    if (!DAPPLE_SANITIZED) CHECK_AT_MOST(resident_allowance, after.resident - before.resident);
}

}  // namespace

DAPPLE_IA_TEST(of_connections) {
    const uint64_t count = count_from_environment("DAPPLE_TEST_CYCLES", rounds(1000));
    allow_time(std::chrono::seconds(120 + count / 20));
    Adapter a;
    Adapter b;
    const Listener listener(b);
    Endpoint client = a.endpoint();
    Endpoint server = b.endpoint();
    const Buffer here = a.buffer(20'000);
    const std::array there{b.buffer(here.size), b.buffer(here.size, Memory::allocator)};
    const auto renew = [](const Adapter& adapter, Endpoint& ep, bool by_reset) {
        expect_no_events(ep);
        if (by_reset) return CHECK_OK(dat_ep_reset(ep.handle));
        CHECK_OK(dat_ep_free(ep.handle));
        ep = adapter.endpoint(sharing_evds(ep, EndpointOptions().depth));
    };
    expect_flat(count, [&](uint64_t i) {
        if (i % 7 == 0) {
            start_connect(client, listener.service);
            CHECK_OK(dat_cr_reject(listener.next_request(), 0, nullptr));
            client.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
            renew(a, client, true);
        }
        server.receive(there[0], 0);
        server.receive({}, 1);
        connect(client, listener, server);
        client.write(here, there[i / 4 % 2], 0, suppressed);
        client.perform({Op::send, here});
        server.receives.expect_completion(0);
        (i % 2 == 0 ? client : server)
            .disconnect(i % 4 < 2 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG);
        client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
        renew(a, client, i % 3 == 0);
        renew(b, server, i % 5 == 0);
    });
}

DAPPLE_IA_TEST(of_ias) {
    expect_flat(rounds(200), [](uint64_t) {
        Pair pair;
        exchange(pair);
    });
}

DAPPLE_IA_TEST(of_regions_that_a_peer_uses) {
    Pair pair;
    const Buffer here = pair.a.buffer(4096);
    expect_flat(rounds(1000), [&](uint64_t) {
        const Buffer there = pair.b.buffer(here.size, Memory::allocator);
        for (int i = 0; i < 2; ++i) pair.client.perform({Op::read, here, there.remote()});
        CHECK_OK(dat_lmr_free(there.lmr));
        CHECK_OK(dapple_release(pair.b.ia, there.data));
    });
}

}  // namespace dapple::test
