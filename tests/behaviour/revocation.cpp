// Guarantee 8, continued: once dat_lmr_free returns, nothing touches the region.
#include <sys/mman.h>

#include "tests/behaviour/status.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

size_t revoked_size() { return bulk_size() / 4; }

// A peer that keeps several requests in flight on the region it is given, until one fails.
void hammer(Channel& parent, Op op) {
    Side self(parent);
    const Buffer here = self.buffer(revoked_size()).fill(1);
    const auto there = parent.get<Buffer>();
    const Request request{op, here.first(there.size), there.remote(), 0, 0, 1};
    self.ep.perform(request);
    parent.notify();
    for (int i = 0; i < 3; ++i) self.ep.post(request);
    while (self.ep.requests.next_status(0) == DAT_DTO_SUCCESS) {
        // A read that succeeded saw nothing of what the owner stored after its free.
        if (op == Op::read) CHECK_EQUAL(pattern_byte(1, there.size - 1), here.last_byte());
        self.ep.post(request);
    }
    self.ep.connection.expect_end();
}

void free_under_fire(Op op, Memory memory, bool stop_peer, uint64_t round) {
    const Context context(op, " on ", memory, ", round ", round);
    Peer peer([&](Channel& parent) { hammer(parent, op); });
    Side self(peer);
    const Buffer region = self.buffer(is_atomic(op) ? 8 : revoked_size(), memory).fill(1);
    peer.put(region);
    peer.await();
    busy_wait(std::chrono::microseconds(Random(round).any_scale(11)));
    if (stop_peer) peer.stop();
    DAT_RETURN code = dat_lmr_free(region.lmr);
    if (stop_peer && memory == Memory::allocator && DAT_GET_TYPE(code) == DAT_INVALID_STATE) {
        // The peer stopped amid its own stores into mapped memory, which nothing can cancel.
        peer.resume();
        sleep_until([&] { return (code = dat_lmr_free(region.lmr)) == DAT_SUCCESS; }, "the free");
    }
    CHECK_OK(code);
    region.fill(2);
    if (stop_peer) peer.resume();
    peer.join();
    region.expect_pattern(2);
}

void free_under_every_fire(bool stop_peer) {
    const std::vector<Op> operations = Adapter().operations();
    for (const Op op : operations) {
        if (op != Op::write && op != Op::read && op != Op::fetch_add) continue;
        for (const Memory memory : both_memories) {
            for (uint64_t round = 0; round < (memory == Memory::ordinary ? 4 : 1); ++round) {
                free_under_fire(op, memory, stop_peer, round);
            }
        }
    }
}

// Any later access by the library, a load too, is then a crash.
void free_and_protect(const Buffer& buffer) {
    CHECK_OK(dat_lmr_free(buffer.lmr));
    CHECK(mprotect(buffer.data, buffer.size, PROT_NONE) == 0);
}

}  // namespace

// This does not apply to verbs: there revocation under traffic is the device's.
DAPPLE_IA_TEST(under_a_peers_traffic, on_soft) { free_under_every_fire(false); }

DAPPLE_IA_TEST(while_the_peer_is_stopped_in_mid_transfer, on_soft) { free_under_every_fire(true); }

DAPPLE_IA_TEST(of_a_key_that_the_peer_has_used) {
    for (const Memory memory : both_memories) {
        const Context context(memory);
        Pair pair;
        const Buffer there = pair.b.buffer(4096, memory);
        const Buffer here = pair.a.buffer(4096).fill(1);
        pair.client.perform({Op::write, here, there.remote()});
        pair.client.perform({Op::read, here, there.remote()});
        CHECK_OK(dat_lmr_free(there.lmr));
        pair.client.write(here.fill(2), there);
        pair.client.connection.expect_end();
        there.expect_pattern(1);
    }
}

DAPPLE_IA_TEST(with_a_receive_still_posted) {
    for (const size_t size : {size_t{8}, revoked_size()}) {
        Pair pair;
        const Buffer in = pair.b.buffer(size);
        pair.server.receive(in);
        CHECK_OK(dat_lmr_free(in.lmr));
        pair.client.send(pair.a.buffer(size).fill(1));
        const DAT_DTO_COMPLETION_STATUS status = pair.server.receives.next_status(0);
        check_status(pair.b, status, DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_LOCAL_EP);
        pair.server.connection.expect_end();
        in.expect_clear();
    }
}

DAPPLE_IA_TEST(with_requests_still_waiting, on_soft) {
    for (const Op op : {Op::send, Op::write, Op::read, Op::fetch_add}) {
        const Context context(op);
        Pair pair;
        const Buffer blocker = pair.a.buffer(bulk_size());
        const Buffer doomed = pair.a.buffer(is_atomic(op) ? 8 : revoked_size());
        const Buffer there = pair.b.buffer(bulk_size());
        pair.client.send(blocker, 0);
        pair.client.post({op, doomed, there.first(doomed.size).remote(), 1});
        free_and_protect(doomed);
        pair.server.receive(there, 0);
        pair.server.receive(there, 1);
        pair.client.requests.next_status(0);
        pair.client.requests.expect_completion(1, DAT_DTO_ERR_LOCAL_PROTECTION);
        pair.client.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    }
}

DAPPLE_IA_TEST(in_the_middle_of_a_transfer, on_soft) {
    for (uint64_t round = 0; round < 18; ++round) {
        const Op op = std::array{Op::send, Op::write, Op::read}[round % 3];
        const bool local = round % 2 == 0;
        const Context context(op, local ? " losing its local buffer" : " losing its remote buffer");
        Pair pair;
        const Buffer here = pair.a.buffer(bulk_size());
        const Buffer there = pair.b.buffer(bulk_size());
        pair.server.receive(there);
        pair.client.post({op, here, there.remote()});
        busy_wait(std::chrono::microseconds(round * 50));
        free_and_protect(local ? here : there);
        if (pair.client.requests.next_status(0) == DAT_DTO_SUCCESS) continue;
        pair.client.connection.expect_end();
        pair.server.connection.expect_end();
    }
}

}  // namespace dapple::test
