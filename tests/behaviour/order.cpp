// Guarantee 3: requests take effect and complete in post order, and completion means delivery.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Polling or not, and the kind of memory, decide which way a one-sided operation goes.
void for_each_kind_of_target(const std::function<void(Pair&, Memory)>& scenario) {
    for (const Memory memory : both_memories) {
        for (const bool polls : {false, true}) {
            const Context context(polls ? "a polling" : "a passive", " target and ", memory);
            Pair pair;
            const Poller poller(pair.server.requests, polls);
            scenario(pair, memory);
        }
    }
}

std::vector<size_t> order_sizes() { return {8, 5000, bulk_size() / 4}; }

enum class Exit { disconnect, free_endpoint, close_ia, end_process };

// The receiver is sending too, so that the sender leaves with unread input.
void send_and_leave(Exit how) {
    constexpr size_t count = 32;
    const size_t size = bulk_size() / 128;
    Peer peer([&](Channel& parent) {
        Side self(parent);
        const Buffer out = self.buffer(count * size).fill(5);
        parent.put(self.buffer(count * size));
        parent.await();
        for (size_t i = 0; i < count; ++i) self.ep.send(out.slot(i, size), i);
        expect_successes(self.ep.requests.polling(), count);
        switch (how) {
            case Exit::disconnect: return self.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
            case Exit::free_endpoint: return CHECK_OK(dat_ep_free(self.ep.handle));
            case Exit::close_ia: return self.close();
            case Exit::end_process: _exit(0);
        }
    });
    Side self(peer);
    const Buffer in = self.buffer(count * size);
    const Buffer noise = self.buffer(count * size);
    const auto there = peer.get<Buffer>();
    for (size_t i = 0; i < count; ++i) self.ep.receive(in.slot(i, size), i);
    for (size_t i = 0; i < 16; ++i) self.ep.write(noise, there, i);
    peer.notify();
    peer.join();
    self.ep.connection.expect_end();
    expect_successes(self.ep.receives, count);
    in.expect_pattern(5);
}

}  // namespace

DAPPLE_IA_TEST(requests_of_every_kind_complete_in_post_order) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        constexpr size_t count = 60;
        const std::vector<Op> operations = pair.a.operations();
        const Buffer here = pair.a.buffer(256 * kib);
        const Buffer there = pair.b.buffer(256 * kib, memory);
        Random random(7);
        size_t receives = 0;
        for (size_t i = 0; i < count; ++i) {
            const Op op = operations[random.below(operations.size())];
            const size_t size = is_atomic(op) ? 8 : 1 + random.any_scale(18);
            if (takes_receive(op)) pair.server.receive(there, receives++);
            pair.client.post({op, here.first(size), there.first(size).remote(), i});
        }
        expect_successes(pair.client.requests, count);
        expect_successes(pair.server.receives, receives);
    });
}

DAPPLE_IA_TEST(a_small_write_does_not_overtake_a_large_transfer) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        for (const Op op : {Op::write, Op::send}) {
            for (const size_t size : order_sizes()) {
                const Buffer there = pair.b.buffer(size, memory);
                const Buffer end = there.slice(size - 8, 8);
                if (op == Op::send) pair.server.receive(there, 9);
                pair.server.receive({}, 10);
                const Buffer first = pair.a.buffer(size).fill(1);
                const Buffer second = pair.a.buffer(8).fill(2);
                pair.client.post({op, first, there.remote(), 0});
                pair.client.write(second, end, 1);
                pair.client.send({}, 2);
                if (op == Op::send) pair.server.receives.expect_completion(9);
                pair.server.receives.expect_completion(10);  // so the writes before it have landed
                end.expect_pattern(2);
                there.first(size - 8).expect_pattern(1);
                expect_successes(pair.client.requests, 3);
            }
        }
    });
}

DAPPLE_IA_TEST(a_read_sees_the_write_before_it) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        for (const size_t size : order_sizes()) {
            const Buffer there = pair.b.buffer(size, memory);
            const Buffer back = pair.a.buffer(8);
            pair.client.write(pair.a.buffer(size).fill(4), there, 0);
            pair.client.read(back, there.slice(size - 8, 8), 1);
            expect_successes(pair.client.requests, 2);
            back.expect_pattern(4, size - 8);
        }
    });
}

// A device keeps this order only for a write that is fenced.
DAPPLE_IA_TEST(a_read_does_not_see_the_write_after_it) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        const int flags = pair.a.is_soft() ? 0 : DAT_COMPLETION_BARRIER_FENCE_FLAG;
        for (const Op op : {Op::write, Op::send}) {
            for (const size_t size : order_sizes()) {
                const Context context(op, " after a read of ", size);
                const Buffer there = pair.b.buffer(size, memory).fill(1);
                const Buffer end = there.slice(size - 8, 8);
                const Buffer back = pair.a.buffer(size);
                const Buffer later = pair.a.buffer(8).fill(2);
                if (op == Op::send) pair.server.receive(end);
                pair.client.read(back, there, 0);
                pair.client.post({op, later, end.remote(), 1, flags});
                expect_successes(pair.client.requests, 2);
                back.expect_pattern(1);
                if (op == Op::send) pair.server.receives.expect_completion(0);
            }
        }
    });
}

DAPPLE_IA_TEST(a_fenced_write_sends_what_the_read_before_it_fetched) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        for (const size_t size : order_sizes()) {
            const Buffer source = pair.b.buffer(size, memory).fill(6);
            const Buffer copy = pair.b.buffer(size, memory);
            const Buffer here = pair.a.buffer(size);
            pair.server.receive({});
            pair.client.read(here, source, 0);
            pair.client.write(here, copy, 1, DAT_COMPLETION_BARRIER_FENCE_FLAG);
            pair.client.send({}, 2);
            expect_successes(pair.client.requests, 3);
            pair.server.receives.expect_completion(0);
            copy.expect_pattern(6);
        }
    });
}

DAPPLE_IA_TEST(atomics_keep_their_place_among_writes_and_reads, has_atomics) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        const size_t size = bulk_size() / 4;
        const Buffer there = pair.b.buffer(size, memory);
        const Buffer word = there.slice(size - 8, 8);
        const Buffer out = pair.a.buffer(size);
        const Buffer seen = pair.a.buffer(24);
        out.set_word(100, size / 8 - 1);
        pair.client.write(out, there, 0);
        pair.client.post({Op::fetch_add, seen.slot(0, 8), word.remote(), 1, 0, 11});
        pair.client.post({Op::compare_swap, seen.slot(1, 8), word.remote(), 2, 0, 111, 7});
        pair.client.read(seen.slot(2, 8), word, 3);
        expect_successes(pair.client.requests, 4);
        CHECK_EQUAL(100, seen.word(0));
        CHECK_EQUAL(111, seen.word(1));
        CHECK_EQUAL(7, seen.word(2));
    });
}

DAPPLE_IA_TEST(more_reads_than_may_be_outstanding_wait_their_turn) {
    Pair pair;
    const Buffer there = pair.b.buffer(64 * 4096).fill(8);
    const Buffer here = pair.a.buffer(there.size);
    for (size_t i = 0; i < 64; ++i) pair.client.read(here.slot(i, 4096), there.slot(i, 4096), i);
    expect_successes(pair.client.requests, 64);
    here.expect_pattern(8);
}

DAPPLE_IA_TEST(a_completed_write_is_placed, not_on_iwarp_device) {
    for_each_kind_of_target([](Pair& pair, Memory memory) {
        const Buffer here = pair.a.buffer(128 * kib);
        const Buffer there = pair.b.buffer(128 * kib, memory);
        Random random(3);
        for (size_t seed = 0; seed < rounds(100); ++seed) {
            const size_t size = 1 + random.any_scale(17);
            pair.client.polling().perform({Op::write, here.first(size).fill(seed), there.remote()});
            there.first(size).expect_pattern(seed);
        }
    });
}

// The target's memory is shared with this process, which can thus look while the target is stopped.
DAPPLE_IA_TEST(a_write_to_a_stopped_peer_completes_only_if_placed, not_on_iwarp_device) {
    void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    const Buffer shared{.data = static_cast<uint8_t*>(page), .size = 4096};
    Peer peer([&](Channel& parent) {
        Side self(parent);
        parent.put(self.register_memory(shared, DAT_MEM_PRIV_ALL_FLAG));
        while (!parent.readable()) self.ep.receives.expect_empty();
    });
    Side self(peer);
    const auto there = peer.get<Buffer>();
    peer.stop();
    self.ep.write(self.buffer(4096).fill(2), there);
    settle();
    const bool completed = self.ep.requests.try_dequeue().has_value();
    if (completed) shared.expect_pattern(2);
    peer.resume();
    if (!completed) self.ep.requests.expect_completion(0);
    shared.expect_pattern(2);
    peer.notify();
}

DAPPLE_IA_TEST(completed_sends_survive_an_abrupt_disconnect, not_on_iwarp_device) {
    send_and_leave(Exit::disconnect);
}
DAPPLE_IA_TEST(completed_sends_survive_a_freed_endpoint, not_on_iwarp_device) {
    send_and_leave(Exit::free_endpoint);
}
DAPPLE_IA_TEST(completed_sends_survive_a_closed_ia, not_on_iwarp_device) {
    send_and_leave(Exit::close_ia);
}
DAPPLE_IA_TEST(completed_sends_survive_an_exit, not_on_iwarp_device) {
    send_and_leave(Exit::end_process);
}

DAPPLE_IA_TEST(a_send_that_found_no_receive_is_delivered_or_not_completed, not_on_iwarp_device) {
    Pair pair;
    const Buffer in = pair.b.buffer(8);
    pair.client.send(pair.a.buffer(8).fill(1));
    settle();
    pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    pair.server.connection.expect_end();
    pair.server.receive(in);
    const size_t sent = drain_in_order(pair.client.requests, 1);
    CHECK_EQUAL(sent, drain_in_order(pair.server.receives, 1));
}

}  // namespace dapple::test
