// Posting and dequeuing allocate nothing, also the first time that they take a rare path. One
// thread drives both sides, and calls DAT directly because the fixtures allocate. The progress
// threads are paused, since one that loses its processor for long is joined by a new one.
#include "tests/isolation/fixtures.hpp"
#include "tests/perf/meter.hpp"
#include "tests/support/paused_progress.hpp"

namespace dapple::test {
namespace {

constexpr size_t request_count = 32;

// Polls long enough for the library to see that both sides poll. Returns the requests completed.
size_t poll_both_sides(const Pair& pair) {
    size_t completed = 0;
    for (int i = 0; i < 1500; ++i) {
        pair.server.receives.expect_empty();
        if (const std::optional<DAT_EVENT> event = pair.client.requests.try_dequeue()) {
            CHECK_EQUAL(DAT_DTO_SUCCESS, dto(*event).status);
            ++completed;
        }
    }
    return completed;
}

}  // namespace

DAPPLE_IA_TEST(sends_that_find_no_receive_allocate_nothing, on_soft) {
    become_ordinary_user();
    const Meter meter;
    Pair pair;
    exchange(pair);
    constexpr size_t size = 1000;
    const Buffer out = pair.a.buffer(request_count * size).fill(1);
    std::optional<PausedProgress> paused(std::in_place);
    poll_both_sides(pair);

    Meter::start();
    for (size_t i = 0; i < request_count; ++i) {
        DAT_LMR_TRIPLET segment = out.slot(i, size).local();
        CHECK_OK(dat_ep_post_send(pair.client.handle, 1, &segment, cookie(i),
                                  DAT_COMPLETION_DEFAULT_FLAG));
    }
    poll_both_sides(pair);
    CHECK_EQUAL(0, Meter::stop().allocations);
    paused.reset();

    const Buffer in = pair.b.buffer(out.size);
    for (size_t i = 0; i < request_count; ++i) pair.server.receive(in.slot(i, size), i);
    expect_successes(pair.server.receives, request_count);
    in.expect_pattern(1);
}

DAPPLE_IA_TEST(the_first_writes_to_a_region_allocate_nothing, on_soft) {
    become_ordinary_user();
    const Meter meter;
    Pair pair;
    exchange(pair);
    for (const Memory memory : both_memories) {
        const Context context(memory);
        const Buffer target = pair.b.buffer(256 * kib, memory);
        DAT_LMR_TRIPLET here = pair.a.buffer(target.size).fill(1).local();
        DAT_RMR_TRIPLET there = target.remote();
        const PausedProgress paused;
        poll_both_sides(pair);

        const Deadline deadline;
        Meter::start();
        for (int i = 0; i < 4; ++i) {
            CHECK_OK(dat_ep_post_rdma_write(pair.client.handle, 1, &here, cookie(0), &there,
                                            DAT_COMPLETION_DEFAULT_FLAG));
            while (poll_both_sides(pair) == 0) CHECK(!deadline.passed());
        }
        CHECK_EQUAL(0, Meter::stop().allocations);
        target.expect_pattern(1);
    }
}

}  // namespace dapple::test
