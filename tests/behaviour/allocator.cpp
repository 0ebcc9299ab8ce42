// Memory from dapple_allocate. The tests of each guarantee also run on it; these are its own.
#include "tests/support/paused_progress.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {

DAPPLE_IA_TEST(it_serves_as_the_local_side_too) {
    Pair pair;
    const Buffer out = pair.a.buffer(100'000, Memory::allocator).fill(1);
    const Buffer back = pair.a.buffer(100'000, Memory::allocator);
    const Buffer there = pair.b.buffer(100'000, Memory::allocator);
    pair.server.receive(there);
    pair.client.perform({Op::send, out});
    pair.server.receives.expect_completion(0);
    pair.client.perform({Op::read, back, there.remote()});
    back.expect_pattern(1);
}

DAPPLE_IA_TEST(it_is_not_released_while_registered) {
    Adapter adapter;
    const Buffer first = adapter.buffer(10'000, Memory::allocator).fill(1);
    const Buffer second = adapter.register_memory(first.slice(5000, 8), DAT_MEM_PRIV_ALL_FLAG);
    for (const Buffer& each : {first, second}) {
        CHECK_RETURNS(DAT_INVALID_STATE, dapple_release(adapter.ia, first.data));
        first.expect_pattern(1);
        CHECK_OK(dat_lmr_free(each.lmr));
    }
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_release(adapter.ia, first.data + 8));
    CHECK_OK(dapple_release(adapter.ia, first.data));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_release(adapter.ia, first.data));
}

DAPPLE_IA_TEST(a_peer_follows_it_through_release_and_reuse) {
    Peer peer([](Channel& parent) {
        Side self(parent);
        for (size_t round = 0; round < rounds(50); ++round) {
            const Buffer region = self.buffer(4096 * (1 + round % 3), Memory::allocator);
            parent.put(region);
            parent.await();
            region.expect_pattern(round);
            CHECK_OK(dat_lmr_free(region.lmr));
            CHECK_OK(dapple_release(self.ia, region.data));
        }
    });
    Side self(peer);
    const Buffer out = self.buffer(3 * 4096);
    for (size_t round = 0; round < rounds(50); ++round) {
        const auto there = peer.get<Buffer>();
        const Buffer here = out.first(there.size).fill(round);
        for (int i = 0; i < 3; ++i) self.ep.perform({Op::write, here, there.remote()});
        self.ep.perform({Op::read, here, there.remote()});
        peer.notify();
    }
}

// The initiator places a mapped Write itself, but the target must still count it as progress.
DAPPLE_IA_TEST(a_graceful_disconnect_gets_more_time_while_a_peer_writes_to_it, on_shm) {
    constexpr std::chrono::milliseconds limit{50};
    constexpr size_t writes = 64;
    set_setting("DAPL_CLOSE_TIMEOUT_MS", text(limit.count()).c_str());
    Pair pair;
    constexpr size_t size = 12 * mib;  // several times what one post places
    const Buffer out = pair.a.buffer(size);
    const Buffer in = pair.b.buffer(size, Memory::allocator);
    const auto placed = [&] { return counter(pair.client.handle, "mapped_placements"); };
    sleep_until(
        [&] {
            pair.client.perform({Op::write, out.first(8), in.remote()});
            return placed() > 0;
        },
        "the memory to be mapped");

    // The time limit cannot expire while the progress threads are paused, so a Write is sure to be
    // placed in the first period.
    std::optional<PausedProgress> paused(std::in_place);
    for (size_t i = 0; i < writes; ++i) pair.client.write(out, in, i);
    const Deadline second_period(2 * limit);
    pair.server.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    const uint64_t before = placed();
    size_t completed = 0;
    while (placed() == before) pair.client.requests.polling().expect_completion(completed++);
    paused.reset();

    pair.server.connection.expect_end();
    const bool had_more_time = second_period.passed();
    for (size_t i = completed; i < writes; ++i) {
        CHECK(pair.client.requests.next_status(i) == DAT_DTO_SUCCESS || had_more_time);
    }
}

DAPPLE_IA_TEST(once_mapped_it_needs_nothing_from_its_owner, on_shm) {
    Peer peer([](Channel& parent) {
        Side self(parent);
        const Buffer region = self.buffer(mib, Memory::allocator);
        parent.put(region);
        parent.await();
        CHECK_EQUAL(9, region.word());
        region.slice(8, mib - 8).expect_pattern(2, 8);
    });
    Side self(peer);
    const auto there = peer.get<Buffer>();
    const Buffer here = self.buffer(mib).fill(2);
    const Buffer old = self.buffer(8);
    sleep_until(
        [&] {
            self.ep.perform({Op::write, here, there.remote()});
            return counter(self.ia, "mapped_placements") > 0;
        },
        "the memory to be mapped");
    peer.stop();
    const uint64_t before = counter(self.ia, "mapped_placements");
    here.set_word(1);
    self.ep.perform({Op::write, here, there.remote()});
    self.ep.perform({Op::fetch_add, old, there.remote(), 0, 0, 4});
    self.ep.perform({Op::compare_swap, old, there.remote(), 0, 0, 5, 9});
    self.ep.perform({Op::read, here, there.remote()});
    CHECK_EQUAL(5, old.word());
    CHECK_EQUAL(9, here.word());
    CHECK_EQUAL(before + 4, counter(self.ia, "mapped_placements"));
    peer.resume();
    peer.notify();
}

}  // namespace dapple::test
