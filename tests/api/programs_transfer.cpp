// What real DAT programs rely on when they move data. Each test names them.
#include <cstdlib>

#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// Echoes messages between two processes, each of which spins on its buffer's last byte and checks
// the rest at that moment. Only posts come between the spins.
void spin_ping_pong(Op op, std::initializer_list<size_t> sizes) {
    constexpr uint64_t rounds = 8;
    const auto play = [&](Channel& other, bool serves) {
        Adapter adapter;
        const Endpoint unconnected = adapter.endpoint({.depth = 256});
        const Endpoint endpoint =
            serves ? accept_from(other, adapter, unconnected) : connect_to(other, unconnected);
        for (const size_t size : sizes) {
            const Buffer in = adapter.buffer(size);
            const Buffer out = adapter.buffer(size);
            for (uint64_t i = 0; op == Op::send && i < rounds; ++i) endpoint.receive(in);
            other.put(in);
            const auto far = other.get<Buffer>();
            for (uint64_t round = 0; round < rounds; ++round) {
                if (serves) in.await_pattern(round);
                endpoint.post({op, out.fill(round), far.remote()});
                if (!serves) in.await_pattern(round);
            }
        }
        other.meet();
    };
    Peer peer([&](Channel& client) { play(client, true); });
    play(peer, false);
}

constexpr DAT_COUNT netpipe_depth = 50'000;

}  // namespace

// NetPIPE, pscom
DAPPLE_IA_TEST(data_lands_while_the_target_spins_and_makes_no_call) {
    spin_ping_pong(Op::send, {1});
    spin_ping_pong(Op::write, {1});
}

// NetPIPE, pscom, Open MPI, MVAPICH2
DAPPLE_IA_TEST(the_end_of_a_buffer_becomes_visible_last, on_soft) {
    spin_ping_pong(Op::send, {9, 4099, 256 * kib + 5});
    spin_ping_pong(Op::write, {9, 4099, 256 * kib + 5});
}

// Open MPI posts receives only after ESTABLISHED, on both sides.
DAPPLE_IA_TEST(a_send_waits_for_its_receive_to_be_posted, not_on_iwarp_device) {
    Pair pair;
    pair.server.send(pair.b.buffer(100).fill(1), 1);
    pair.client.send(pair.a.buffer(100).fill(2), 2);
    settle();
    const Buffer near = pair.a.buffer(100);
    const Buffer far = pair.b.buffer(100);
    pair.client.receive(near, 1);
    pair.server.receive(far, 2);
    pair.client.receives.expect_completion(1);
    pair.server.receives.expect_completion(2);
    pair.server.requests.expect_completion(1);
    pair.client.requests.expect_completion(2);
    near.expect_pattern(1);
    far.expect_pattern(2);
}

// NetPIPE, MVAPICH2
DAPPLE_IA_TEST(rdma_works_though_its_limits_were_given_as_zero) {
    Adapter near;
    Adapter far;
    DAT_EP_ATTR attributes = near.endpoint_attributes();
    attributes.max_rdma_write_iov = attributes.max_rdma_read_iov = 0;
    attributes.max_rdma_size = attributes.max_message_size = 0;
    const Endpoint client = make_endpoint(near, &attributes);
    const Endpoint server = make_endpoint(far, &attributes);
    connect(client, far, server);
    const Buffer remote = far.buffer(100 * kib);
    const Buffer copy = near.buffer(remote.size);
    client.perform({Op::write, near.buffer(remote.size).fill(1), remote.remote()});
    client.perform({Op::read, copy, remote.remote()});
    copy.expect_pattern(1);
    expect_message_passes(near, client, far, server);
}

// NetPIPE
DAPPLE_IA_TEST(queues_of_fifty_thousand_work_with_an_evd_of_1024) {
    constexpr DAT_COUNT depth = netpipe_depth;
    Pair pair({.depth = depth, .evd_length = 1024});
    constexpr int quiet = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG;
    for (uint64_t id = 0; id < depth; ++id) pair.server.receive({}, id);
    for (uint64_t id = 1; id < depth; ++id) pair.client.send({}, id, quiet);
    pair.client.perform({});
    for (uint64_t id = 0; id < depth; ++id) pair.server.receives.expect_completion(id);
    pair.b.async.expect_empty();
}

// NetPIPE, MVAPICH2
DAPPLE_IA_TEST(an_unsignalled_endpoint_still_completes_default_posts) {
    Adapter adapter;
    DAT_EP_ATTR attributes = adapter.endpoint_attributes();
    attributes.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
    const Endpoint client = make_endpoint(adapter, &attributes);
    connect(client, adapter, adapter.endpoint());
    EvdWaiter waiter(client.requests);
    client.write(adapter.buffer(8), adapter.buffer(8), 5);
    CHECK_OK(waiter.call.result());
    CHECK_EQUAL(5, dto(waiter.event).user_cookie.as_64);
}

// NetPIPE
DAPPLE_IA_TEST(an_empty_send_behind_a_write_says_that_it_has_landed) {
    Pair pair;
    const Buffer target = pair.b.buffer(mib);
    CHECK_OK(dat_ep_post_recv(pair.server.handle, 0, nullptr, cookie(1), {}));
    pair.client.write(pair.a.buffer(mib).fill(1), target, 0, DAT_COMPLETION_SUPPRESS_FLAG);
    CHECK_OK(dat_ep_post_send(pair.client.handle, 0, nullptr, cookie(2), {}));
    CHECK_EQUAL(0, dto(pair.server.receives.expect_completion(1)).transfered_length);
    target.expect_pattern(1);
}

// NetPIPE
DAPPLE_IA_TEST(heap_memory_is_registered_twice_with_null_outputs) {
    std::vector<uint8_t> heap(3001);
    Pair pair;
    Buffer in{.data = heap.data() + 1, .size = 3000};
    DAT_LMR_HANDLE twin = DAT_HANDLE_NULL;
    const auto enrol = [&](DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* local, DAT_RMR_CONTEXT* remote) {
        CHECK_OK(dat_lmr_create(pair.b.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = in.data}, in.size,
                                pair.b.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, lmr, local,
                                remote, nullptr, nullptr));
    };
    enrol(&twin, &in.lmr_context, nullptr);
    enrol(&in.lmr, nullptr, &in.rmr_context);
    const Buffer out = pair.a.buffer(in.size);
    pair.server.receive(in, 1);
    pair.client.perform({Op::send, out.fill(1)});
    pair.server.receives.expect_completion(1);
    in.expect_pattern(1);

    CHECK_OK(dat_lmr_free(twin));
    pair.server.receive({}, 2);
    pair.client.perform({Op::write, out.fill(2), in.remote()});
    pair.client.perform({});
    pair.server.receives.expect_completion(2);
    in.expect_pattern(2);
}

// pscom, Open MPI
DAPPLE_IA_TEST(default_attributes_are_usable_and_can_be_fed_back) {
    Adapter adapter;
    const Endpoint client = make_endpoint(adapter, nullptr);
    const DAT_EP_ATTR defaults = query(client).ep_attr;
    CHECK(defaults.max_recv_dtos >= 16 && defaults.max_request_dtos >= 16);
    CHECK(defaults.max_recv_iov >= 4 && defaults.max_request_iov >= 4);
    const Endpoint server = make_endpoint(adapter, &defaults);
    connect(client, adapter, server);
    expect_message_passes(adapter, client, adapter, server);
    const Buffer copy = adapter.buffer(64);
    server.perform({Op::read, copy, adapter.buffer(64).fill(1).remote()});
    copy.expect_pattern(1);

    const DAT_EP_ATTR of_a_connected_one = query(client).ep_attr;
    CHECK_EQUAL("", make_endpoint(adapter, &of_a_connected_one).link());
}

}  // namespace dapple::test
