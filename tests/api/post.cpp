// The posting calls: what their events say, and what they refuse.
#include "tests/api/fixtures.hpp"

namespace dapple::test {

DAPPLE_IA_TEST(each_post_gathers_or_scatters_and_describes_itself) {
    Pair pair;
    const Buffer near = pair.a.buffer(300).fill(1);
    const Buffer far = pair.b.buffer(300);
    const auto in_two = [](const Buffer& whole) {
        return Segments{whole.first(7), whole.slice(7, whole.size - 7)};
    };
    const auto expect_event = [](const DAT_EVENT& event, const Endpoint& endpoint, Evd evd,
                                 DAT_DTOS operation) {
        CHECK_EQUAL(DAT_DTO_COMPLETION_EVENT, event.event_number);
        CHECK_EQUAL(evd.handle, event.evd_handle);
        CHECK_EQUAL(endpoint.handle, dto(event).ep_handle);
        CHECK_EQUAL(operation, dto(event).operation);
        CHECK_EQUAL(200, dto(event).transfered_length);
    };
    const Endpoint& client = pair.client;
    pair.server.receive(in_two(far), UINT64_MAX);
    expect_event(client.perform({Op::send, in_two(near.first(200))}), client, client.requests,
                 DAT_DTO_SEND);
    expect_event(pair.server.receives.expect_completion(UINT64_MAX), pair.server,
                 pair.server.receives, DAT_DTO_RECEIVE);
    far.first(200).expect_pattern(1);

    expect_event(client.perform({Op::write, in_two(near.first(200).fill(2)), far.remote()}), client,
                 client.requests, DAT_DTO_RDMA_WRITE);
    far.first(200).await_pattern(2);

    near.clear();
    expect_event(client.perform({Op::read, near.first(200), far.remote()}), client, client.requests,
                 DAT_DTO_RDMA_READ);
    near.first(200).expect_pattern(2);
    near.slice(200, 100).expect_clear();
    far.slice(200, 100).expect_clear();
}

DAPPLE_IA_TEST(requests_need_a_connection_and_are_flushed_after_it) {
    Pair pair;
    const Endpoint unconnected = pair.a.endpoint();
    const Buffer local = pair.a.buffer(8);
    const DAT_RMR_TRIPLET remote = pair.b.buffer(8).remote();
    hang_up(pair.client, pair.server);
    for (const Op op : pair.a.operations()) {
        const Context context(op);
        CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED),
                   unconnected.try_post({op, local, remote}));
        pair.client.post({op, local, remote, 1, DAT_COMPLETION_SUPPRESS_FLAG});
        pair.client.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    }
    CHECK_RETURNS(DAT_INVALID_STATE, dat_ep_post_send_with_invalidate(
                                         unconnected.handle, 0, nullptr, {}, {}, DAT_FALSE, 0));
    pair.client.receive(local, 2);
    pair.client.receives.expect_completion(2, DAT_DTO_ERR_FLUSHED);
}

DAPPLE_IA_TEST(a_refused_post_leaves_the_connection_as_it_was) {
    Pair pair({.depth = 1, .segments = 2});
    const DAT_EP_HANDLE ep = pair.client.handle;
    std::vector<DAT_LMR_TRIPLET> segments(3, pair.a.buffer(8).local());
    const DAT_RMR_TRIPLET remote = pair.b.buffer(64).remote();
    for (const auto post : {dat_ep_post_send, dat_ep_post_recv}) {
        CHECK_CODE(bad_argument(2), post(ep, -1, segments.data(), {}, {}));
        CHECK_CODE(bad_argument(2), post(ep, 3, segments.data(), {}, {}));
        CHECK_CODE(bad_argument(3), post(ep, 1, nullptr, {}, {}));
    }
    for (const auto post : {dat_ep_post_rdma_write, dat_ep_post_rdma_read}) {
        CHECK_CODE(bad_argument(2), post(ep, -1, segments.data(), {}, &remote, {}));
        CHECK_CODE(bad_argument(2), post(ep, 3, segments.data(), {}, &remote, {}));
        CHECK_CODE(bad_argument(3), post(ep, 1, nullptr, {}, &remote, {}));
        CHECK_CODE(bad_argument(5), post(ep, 1, segments.data(), {}, nullptr, {}));
    }
    segments[0].segment_length = segments[1].segment_length = 0x8000'0000;
    CHECK_RETURNS(DAT_LENGTH_ERROR, dat_ep_post_send(ep, 2, segments.data(), {}, {}));

    pair.client.requests.expect_empty();
    expect_message_passes(pair);
    expect_message_passes(pair.b, pair.server, pair.a, pair.client);
}

DAPPLE_IA_TEST(a_slot_is_free_again_when_its_event_is_taken) {
    constexpr DAT_RETURN full = error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    Pair pair({.depth = 3, .evd_length = 8});
    for (uint64_t id = 0; id < 3; ++id) {
        pair.server.receive({}, id);
        pair.client.send({}, id);
    }
    await_queued(pair.server.receives, 3);
    await_queued(pair.client.requests, 3);
    CHECK_CODE(full, pair.server.try_receive({}));
    CHECK_CODE(full, pair.client.try_post({}));

    pair.server.receives.expect_completion(0);
    pair.client.requests.expect_completion(0);
    pair.server.receive({});
    pair.client.send({});
    CHECK_CODE(full, pair.server.try_receive({}));
    CHECK_CODE(full, pair.client.try_post({}));
}

DAPPLE_IA_TEST(the_triplets_are_the_programs_again_on_return) {
    Adapter near;
    Adapter far;
    CHECK_EQUAL(DAT_IOV_CONSUMER, far.provider.iov_ownership_on_return);
    const Endpoint client = near.endpoint();
    const Endpoint server = far.endpoint();
    const Buffer in = far.buffer(mib);
    DAT_LMR_TRIPLET segment = in.local();
    CHECK_OK(dat_ep_post_recv(server.handle, 1, &segment, cookie(1), {}));
    segment = near.buffer(mib).fill(1).local();
    connect(client, far, server);
    CHECK_OK(dat_ep_post_send(client.handle, 1, &segment, cookie(2), {}));
    segment = {};
    server.receives.expect_completion(1);
    in.expect_pattern(1);
}

DAPPLE_IA_TEST(a_fenced_write_sends_what_the_read_before_it_fetched) {
    Pair pair;
    CHECK(pair.a.provider.completion_flags_supported & DAT_COMPLETION_BARRIER_FENCE_FLAG);
    const Buffer through = pair.a.buffer(64 * kib);
    const Buffer from = pair.b.buffer(64 * kib).fill(1);
    const Buffer to = pair.b.buffer(64 * kib);
    pair.client.read(through, from, 1);
    pair.client.write(through, to, 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
    pair.client.requests.expect_completion(1);
    pair.client.requests.expect_completion(2);
    to.await_pattern(1);
}

}  // namespace dapple::test
