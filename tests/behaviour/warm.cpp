// The guarantees on a connection that one thread has kept busy, and whose calls therefore take the
// fast path, as a fresh connection's never do.
#include "tests/behaviour/status.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

struct Warm : Pair {
    explicit Warm(Memory memory = Memory::ordinary)
        : out(a.buffer(8 * kib)), in(b.buffer(8 * kib)), target(b.buffer(8 * kib, memory)) {
        for (int round = 0; round < (a.is_soft() ? 1500 : 100); ++round) {
            server.receive(in);
            client.write(out.first(8), target.first(8), 0, DAT_COMPLETION_SUPPRESS_FLAG);
            client.send(out.first(8));
            next(server.receives);
            next(client.requests);
        }
    }

    // Polls both ends, as two busy programs would.
    DAT_EVENT next(const Evd& evd) const {
        const Evd& other = evd.handle == client.requests.handle ? server.requests : client.receives;
        for (const Deadline deadline; !deadline.passed(); other.expect_empty()) {
            if (const auto event = evd.try_dequeue()) return *event;
        }
        fail("no event came");
    }
    DAT_DTO_COMPLETION_EVENT_DATA completion(const Evd& evd) const {
        return next(evd).event_data.dto_completion_event_data;
    }

    const Buffer out;
    const Buffer in;
    const Buffer target;
};

DAPPLE_IA_TEST(short_messages_arrive_whole_and_touch_nothing_else) {
    for (const Memory memory : both_memories) {
        const Warm warm(memory);
        for (const size_t size : {1, 2, 3, 4, 7, 8, 9, 16, 17, 24, 25, 64, 512, 4096, 4097, 8000}) {
            const Context context(size, " bytes to ", memory);
            const size_t offset = size % 5;
            const Buffer from = warm.out.slice(size % 3, size).fill(size);
            warm.in.clear();
            warm.target.clear();
            warm.server.receive(warm.in.slice(offset, size + 1), size);
            warm.client.write(from, warm.target.slice(offset, size), 1);
            warm.client.send(from, 2);

            const auto arrival = warm.completion(warm.server.receives);
            CHECK_EQUAL(DAT_DTO_SUCCESS, arrival.status);
            CHECK_EQUAL(size, arrival.user_cookie.as_64);
            CHECK_EQUAL(size, arrival.transfered_length);
            CHECK_EQUAL(warm.server.handle, arrival.ep_handle);
            for (const Buffer& whole : {warm.in, warm.target}) {
                whole.first(offset).expect_clear();
                whole.slice(offset, size).expect_pattern(size);
                whole.slice(offset + size, 64).expect_clear();
            }
            CHECK_EQUAL(DAT_DTO_RDMA_WRITE, warm.completion(warm.client.requests).operation);
            CHECK_EQUAL(DAT_DTO_SEND, warm.completion(warm.client.requests).operation);

            warm.out.clear();
            warm.client.read(from, warm.target.slice(offset, size));
            CHECK_EQUAL(DAT_DTO_SUCCESS, warm.completion(warm.client.requests).status);
            from.expect_pattern(size);
            warm.out.slice(size % 3 + size, 64).expect_clear();
        }
    }
}

DAPPLE_IA_TEST(a_message_longer_than_its_receive_fails_it) {
    const Warm warm;
    warm.in.clear();
    warm.server.receive(warm.in.first(8));
    warm.client.send(warm.out.first(9).fill(1));
    check_status(warm.b, warm.completion(warm.server.receives).status, DAT_DTO_ERR_LOCAL_LENGTH,
                 DAT_DTO_ERR_LOCAL_EP);
    warm.in.slice(8, 8).expect_clear();
}

// This does not apply to verbs: a device reads an inline Send without its key.
DAPPLE_IA_TEST(a_source_beyond_its_region_is_refused, on_soft) {
    const Warm warm;
    Segments beyond = warm.out.first(8);
    beyond.triplets[0].virtual_address += warm.out.size - 7;
    warm.server.receive(warm.in);
    warm.client.send(beyond);
    CHECK_EQUAL(DAT_DTO_ERR_LOCAL_PROTECTION, warm.completion(warm.client.requests).status);
}

DAPPLE_IA_TEST(a_write_beyond_its_region_is_refused) {
    for (const Memory memory : both_memories) {
        const Warm warm(memory);
        DAT_RMR_TRIPLET beyond = warm.target.remote();
        beyond.virtual_address += warm.target.size - 7;
        warm.client.post({Op::write, warm.out.first(8).fill(1), beyond});
        CHECK_EQUAL(DAT_DTO_ERR_REMOTE_ACCESS, warm.completion(warm.client.requests).status);
        warm.target.expect_clear();
    }
}

DAPPLE_IA_TEST(a_freed_region_is_forgotten) {
    for (const Memory memory : both_memories) {
        const Warm warm(memory);
        CHECK_OK(dat_lmr_free(warm.target.lmr));
        warm.client.write(warm.out.first(8).fill(1), warm.target.first(8));
        CHECK_EQUAL(DAT_DTO_ERR_REMOTE_ACCESS, warm.completion(warm.client.requests).status);
        warm.target.expect_clear();
    }
}

DAPPLE_IA_TEST(a_queue_holds_exactly_its_depth) {
    const Warm warm;
    const DAT_COUNT depth = EndpointOptions().depth;
    for (int lap = 0; lap < 2; ++lap) {
        for (DAT_COUNT i = 0; i < depth; ++i) warm.server.receive(warm.in, i);
        CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, warm.server.try_receive(warm.in));
        for (DAT_COUNT i = 0; i < depth; ++i) warm.client.send(warm.out.first(8), i);
        CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES,
                      warm.client.try_post({Op::send, warm.out.first(8)}));
        for (DAT_COUNT i = 0; i < depth; ++i) {
            CHECK_EQUAL(i, warm.completion(warm.server.receives).user_cookie.as_64);
            CHECK_EQUAL(i, warm.completion(warm.client.requests).user_cookie.as_64);
        }
    }
}

DAPPLE_IA_TEST(a_last_post_arrives_with_no_further_call) {
    const Warm warm;
    warm.server.receive(warm.in);
    warm.client.send(warm.out.first(64).fill(3));
    warm.in.first(64).await_pattern(3);
}

DAPPLE_IA_TEST(a_loop_of_mapped_operations_still_polls, on_shm) {
    const Warm warm(Memory::allocator);
    const uint64_t before = counter(warm.client.requests.handle, "dequeues_polled");
    for (int i = 0; i < 64; ++i) {
        warm.client.write(warm.out.first(8), warm.target.first(8));
        CHECK_EQUAL(DAT_DTO_SUCCESS, warm.completion(warm.client.requests).status);
    }
    CHECK(counter(warm.client.requests.handle, "dequeues_polled") > before);
}

}  // namespace
}  // namespace dapple::test
