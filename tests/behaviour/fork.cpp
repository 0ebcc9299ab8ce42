// Guarantee 9, continued: a forked child can exit or exec without harming its parent's connections.
#include <unistd.h>

#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Other threads may hold a sanitizer's locks at the fork, and their memory would count as leaked.
void require_fork_among_threads() {
    if (DAPPLE_SANITIZED) skip("the sanitizers do not support a fork among threads");
}

// The child is forked while transfers are in flight, and they must all arrive.
void fork_under_traffic(const std::function<void(Pair&)>& in_child) {
    require_fork_among_threads();
    constexpr size_t count = 8;
    Pair pair;
    const size_t size = bulk_size() / 32;
    const Buffer out = pair.a.buffer(count * size);
    const Buffer in = pair.b.buffer(count * size);
    for (size_t round = 0; round < rounds(10); ++round) {
        out.fill(round);
        for (size_t i = 0; i < count; ++i) pair.server.receive(in.slot(i, size), i);
        for (size_t i = 0; i < count; ++i) pair.client.send(out.slot(i, size), i);
        Peer([&](Channel&) { in_child(pair); }).join();
        expect_successes(pair.server.receives, count);
        expect_successes(pair.client.requests, count);
        in.expect_pattern(round);
    }
    exchange(pair);
    expect_no_events(pair.client);
    expect_no_events(pair.server);
}

}  // namespace

DAPPLE_IA_TEST(the_child_exits) {
    fork_under_traffic([](Pair&) {});
}

DAPPLE_IA_TEST(the_child_execs) {
    fork_under_traffic([](Pair&) {
        execlp("true", "true", nullptr);
        fail("cannot run true");
    });
}

DAPPLE_IA_TEST(the_child_uses_and_closes_what_it_inherited) {
    fork_under_traffic([](Pair& pair) {
        DAT_EVENT event;
        DAT_COUNT more = 0;
        DAT_PZ_HANDLE zone = DAT_HANDLE_NULL;
        const DAT_EVD_HANDLE evd = pair.server.receives.handle;
        CHECK_RETURNS(DAT_INVALID_HANDLE, pair.client.try_post({Op::send}));
        CHECK_RETURNS(DAT_INVALID_HANDLE, pair.server.try_receive({}));
        CHECK_RETURNS(DAT_INVALID_HANDLE, dat_evd_dequeue(evd, &event));
        CHECK_RETURNS(DAT_INVALID_HANDLE,
                      dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more));
        CHECK_RETURNS(DAT_INVALID_HANDLE, dat_pz_create(pair.a.ia, &zone));
        CHECK_RETURNS(DAT_INVALID_HANDLE,
                      dat_ep_disconnect(pair.client.handle, DAT_CLOSE_ABRUPT_FLAG));
        CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ep_free(pair.server.handle));
        pair.a.close();
        pair.b.close();
    });
}

DAPPLE_IA_TEST(the_child_opens_an_ia_and_connects_to_its_parent) {
    require_fork_among_threads();
    Pair pair;
    Peer child([](Channel& parent) {
        Side self(parent);
        exchange(parent, self, self.ep);
    });
    exchange(child, pair.a, connect_to(child, pair.a.endpoint()));
    child.join();
    exchange(pair);
}

DAPPLE_IA_TEST(a_write_lands_in_the_parent_and_not_in_the_child) {
    require_fork_among_threads();
    Pair pair;
    const Buffer there = pair.b.buffer(64 * kib).fill(1);
    const Buffer here = pair.a.buffer(there.size);
    Peer child([&](Channel& parent) {
        parent.await();
        if (pair.a.is_soft()) there.expect_pattern(1);
    });
    pair.client.perform({Op::write, here.fill(2), there.remote()});
    pair.client.perform({Op::read, here.first(8), there.first(8).remote()});
    there.expect_pattern(2);
    child.notify();
}

DAPPLE_IA_TEST(a_living_child_holds_no_listener_or_ring) {
    require_fork_among_threads();
    Pair pair;
    Listener listener(pair.b);
    Peer child([](Channel& parent) {
        CHECK_EQUAL(0, count_mappings("/memfd:"));
        parent.meet();
        parent.await();
    });
    child.meet();
    listener.close();
    CHECK_OK(dat_psp_create(pair.b.ia, listener.qualifier.value(), listener.requests.handle,
                            DAT_PSP_CONSUMER_FLAG, &listener.handle));
    pair.a.close();
    pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    child.notify();
}

}  // namespace dapple::test
