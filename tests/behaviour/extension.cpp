// The path from a completion to its event: plain ones, and those of the IB extensions.
#include <cstring>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

constexpr uint64_t wide_cookie = 0xfedc'ba98'7654'3210;

struct ExpectedEvent {
    int operation;
    size_t length = 0;
    std::optional<DAT_IB_EXT_TYPE> type = {};  // none for a plain completion
    uint32_t immediate = 0;
    DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
};

// The event is taken into dirty memory, so a field that the provider leaves unset shows.
void expect_every_field(const Endpoint& ep, const Evd& evd, const ExpectedEvent& expected) {
    DAT_EVENT event;
    std::memset(&event, 0xa5, sizeof event);
    spin_until([&] { return dat_evd_dequeue(evd.handle, &event) == DAT_SUCCESS; }, "an event");
    const Context context(event);
    CHECK_EQUAL(expected.type ? int{DAT_IB_DTO_EVENT} : int{DAT_DTO_COMPLETION_EVENT},
                int{event.event_number});
    CHECK_EQUAL(evd.handle, event.evd_handle);
    CHECK_EQUAL(ep.handle, dto(event).ep_handle);
    CHECK_EQUAL(wide_cookie, dto(event).user_cookie.as_64);
    CHECK_EQUAL(expected.status, dto(event).status);
    CHECK_EQUAL(static_cast<DAT_DTOS>(expected.operation), dto(event).operation);
    CHECK_EQUAL(0, dto(event).rmr_context);
    if (expected.status == DAT_DTO_SUCCESS)
        CHECK_EQUAL(expected.length, dto(event).transfered_length);

    DAT_IB_EXTENSION_EVENT_DATA rest = extension_data(event);
    if (expected.type) {
        CHECK_EQUAL(*expected.type, rest.type);
        CHECK_EQUAL(expected.status == DAT_DTO_SUCCESS, rest.status == DAT_OP_SUCCESS);
        CHECK_EQUAL(expected.immediate, rest.val.immed.data);
    }
    const size_t set =
        expected.type ? offsetof(DAT_IB_EXTENSION_EVENT_DATA, val) + sizeof rest.val : 0;
    Buffer{.data = reinterpret_cast<uint8_t*>(event.event_extension_data) + set,
           .size = sizeof rest - set}
        .expect_clear();
}

ExpectedEvent request_event(Op op, size_t length,
                            DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS) {
    switch (op) {
        case Op::send: return {DAT_DTO_SEND, length, {}, 0, status};
        case Op::write: return {DAT_DTO_RDMA_WRITE, length, {}, 0, status};
        case Op::read: return {DAT_DTO_RDMA_READ, length, {}, 0, status};
        case Op::write_immediate:
            return {DAT_IB_DTO_RDMA_WRITE_IMMED, length, DAT_IB_RDMA_WRITE_IMMED, 0, status};
        case Op::fetch_add: return {DAT_IB_DTO_FETCH_ADD, length, DAT_IB_FETCH_AND_ADD, 0, status};
        case Op::compare_swap: return {DAT_IB_DTO_CMP_SWAP, length, DAT_IB_CMP_AND_SWAP, 0, status};
    }
    fail("no such operation");
}

ExpectedEvent immediate_event(size_t length, uint32_t immediate) {
    return {DAT_IB_DTO_RECV_IMMED, length, DAT_IB_RDMA_WRITE_IMMED_DATA, immediate};
}

bool lacks_an_operation() { return !has_immediate_data() || !has_atomics(); }

}  // namespace

DAPPLE_IA_TEST(each_operation_sets_every_field) {
    Pair pair({.depth = 1});  // so that each post reuses what the one before it left
    const Buffer here = pair.a.buffer(300);
    for (const Memory memory : both_memories) {
        const Buffer there = pair.b.buffer(400, memory);
        for (const Op op : pair.a.operations()) {
            const size_t size = is_atomic(op) ? 8 : 300;
            if (takes_receive(op)) pair.server.receive(there, wide_cookie);
            pair.client.post(
                {op, here.first(size), there.first(size).remote(), wide_cookie, 0, 0x01020304});
            expect_every_field(pair.client, pair.client.requests, request_event(op, size));
            if (!takes_receive(op)) continue;
            expect_every_field(pair.server, pair.server.receives,
                               op == Op::send ? ExpectedEvent{DAT_DTO_RECEIVE, size}
                                              : immediate_event(size, 0x01020304));
        }
    }
    expect_no_events(pair.server);
}

DAPPLE_IA_TEST(a_flushed_request_keeps_its_kind_and_a_flushed_receive_is_plain,
               has_immediate_data) {
    Pair pair;
    const Buffer here = pair.a.buffer(bulk_size());
    const Buffer there = pair.b.buffer(8);
    pair.server.receive({}, wide_cookie);
    pair.client.perform({Op::write_immediate, here.first(8), there.remote(), 0, 0, 5});
    expect_every_field(pair.server, pair.server.receives, immediate_event(8, 5));

    pair.client.send(here);  // holds up the rest
    for (const Op op : pair.a.operations()) {
        pair.client.post({op, here.first(8), there.remote(), wide_cookie, 0, 5});
    }
    pair.client.receive({}, wide_cookie);
    pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    pair.server.connection.expect_end();
    pair.server.receive({}, wide_cookie);
    expect_flushes(pair.client.requests, 1);
    for (const Op op : pair.a.operations()) {
        expect_every_field(pair.client, pair.client.requests,
                           request_event(op, 0, DAT_DTO_ERR_FLUSHED));
    }
    for (const Endpoint& ep : {pair.client, pair.server}) {
        expect_every_field(ep, ep.receives,
                           {.operation = DAT_DTO_RECEIVE, .status = DAT_DTO_ERR_FLUSHED});
    }
}

DAPPLE_IA_TEST(a_failed_request_keeps_its_kind_even_if_suppressed, has_immediate_data) {
    for (const Op op : Adapter().operations()) {
        if (op == Op::send) continue;
        Pair pair;
        const Buffer forbidden =
            pair.b.register_memory(pair.b.buffer(8), DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
        pair.server.receive({});
        pair.client.post({op, pair.a.buffer(8), forbidden.remote(), wide_cookie, suppressed});
        expect_every_field(pair.client, pair.client.requests,
                           request_event(op, 0, DAT_DTO_ERR_REMOTE_ACCESS));
    }
}

DAPPLE_IA_TEST(an_immediate_write_takes_a_receive_but_not_its_buffer, has_immediate_data) {
    Pair pair;
    const Buffer unused = pair.b.buffer(16);
    const Buffer there = pair.b.buffer(bulk_size());
    const Buffer here = pair.a.buffer(bulk_size());
    for (const uint32_t immediate : {0U, 0x7777U, 0xffffffffU}) {
        for (const size_t size : {size_t{0}, size_t{3}, size_t{5000}, bulk_size()}) {
            here.first(size).fill(size + immediate);
            const Segments gathered =
                size == 0 ? Segments() : Segments{here.first(1), here.slice(1, size - 1)};
            const DAT_RMR_TRIPLET target = size == 0 ? DAT_RMR_TRIPLET{} : there.remote();
            pair.server.receive(unused, wide_cookie);
            pair.client.post({Op::write_immediate, gathered, target, wide_cookie, 0, immediate});
            expect_every_field(pair.server, pair.server.receives, immediate_event(size, immediate));
            there.first(size).expect_pattern(size + immediate);
            expect_every_field(pair.client, pair.client.requests,
                               request_event(Op::write_immediate, size));
        }
    }
    unused.expect_clear();
}

DAPPLE_IA_TEST(an_immediate_write_to_an_srq_names_its_endpoint, has_immediate_data) {
    Adapter a;
    Adapter b;
    const DAT_SRQ_HANDLE srq = b.srq(4);
    const Evd receives = b.evd(DAT_EVD_DTO_FLAG);
    for (uint32_t i = 1; i <= 2; ++i) {
        const Endpoint client = a.endpoint();
        const Endpoint server = b.endpoint({.srq = srq, .receives = receives});
        connect(client, b, server);
        CHECK_OK(dat_srq_post_recv(srq, 0, nullptr, cookie(wide_cookie)));
        client.perform({Op::write_immediate, a.buffer(20), b.buffer(20).remote(), 0, 0, i});
        expect_every_field(server, receives, immediate_event(20, i));
    }
}

DAPPLE_IA_TEST(atomics_compute_on_all_64_bits_in_host_order, has_atomics) {
    struct Case {
        Op op;
        uint64_t before, operand, swap, after;
    };
    constexpr uint64_t high = uint64_t{1} << 63;
    Pair pair;
    const Buffer old = pair.a.buffer(8);
    for (const Memory memory : both_memories) {
        const Buffer words = pair.b.buffer(24, memory);
        for (const Case& each : {Case{Op::fetch_add, 0x10, 0x20, 0, 0x30},
                                 {Op::fetch_add, 0xffffffff, 1, 0, 0x100000000},
                                 {Op::fetch_add, 5, UINT64_MAX, 0, 4},
                                 {Op::fetch_add, wide_cookie, 0, 0, wide_cookie},
                                 {Op::compare_swap, 0x12345, 0x12345, wide_cookie, wide_cookie},
                                 {Op::compare_swap, high + 1, 1, 7, high + 1},
                                 {Op::compare_swap, 3, 4, 3, 3}}) {
            const Context context(each.op, " on ", each.before, " in ", memory);
            words.set_word(each.before, 1);
            DAT_RMR_TRIPLET target = words.slot(1, 8).remote();
            target.segment_length = 256;  // as dtestx gives it: the length is ignored
            pair.client.perform({each.op, old, target, 0, 0, each.operand, each.swap});
            CHECK_EQUAL(each.before, old.word());
            CHECK_EQUAL(each.after, words.word(1));
            CHECK_EQUAL(0, words.word(0) | words.word(2));
        }
    }
    expect_no_events(pair.server);
}

DAPPLE_IA_TEST(atomics_from_several_connections_lose_no_update, has_atomics) {
    constexpr size_t clients = 3;
    const size_t each = rounds(500);
    Adapter target;
    for (const Memory memory : both_memories) {
        const Context context(memory);
        const Buffer word = target.buffer(8, memory);
        std::vector<std::atomic<int>> tickets(clients * each);
        const auto draw_tickets = [&] {
            Adapter adapter;
            const Endpoint ep = adapter.endpoint();
            connect(ep, target, target.endpoint());
            const Buffer old = adapter.buffer(8);
            for (size_t i = 0; i < each; ++i) {
                ep.perform({Op::fetch_add, old, word.remote(), 0, 0, 1});
                CHECK_EQUAL(1, ++tickets.at(old.word()));
            }
        };
        std::vector<Thread> threads;
        threads.reserve(clients);
        for (size_t i = 0; i < clients; ++i) threads.emplace_back(draw_tickets);
        threads.clear();
        CHECK_EQUAL(clients * each, word.word());
    }
}

DAPPLE_IA_TEST(an_operation_that_the_device_lacks_is_refused, lacks_an_operation) {
    Pair pair;
    for (const Op op : {Op::write_immediate, Op::fetch_add, Op::compare_swap}) {
        if (pair.a.supports(op)) continue;
        CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED,
                      pair.client.try_post({op, pair.a.buffer(8), pair.b.buffer(8).remote()}));
    }
    exchange(pair);
}

}  // namespace dapple::test
