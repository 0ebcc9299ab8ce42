// Shared receive queues and their watermarks.
#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// Two connections whose servers share an SRQ and an EVD.
struct SrqRig {
    explicit SrqRig(DAT_COUNT depth = 8) : srq(far.srq(depth)) {
        const Listener listener(far);
        for (size_t i = 0; i < 2; ++i) {
            clients[i] = near.endpoint();
            servers[i] = far.endpoint({.srq = srq, .receives = arrivals});
            connect(clients[i], listener, servers[i]);
        }
    }

    DAT_RETURN try_supply(Segments into, uint64_t id) const {
        return dat_srq_post_recv(srq, into.count(), into.data(), cookie(id));
    }
    void supply(uint64_t count) {
        for (; count > 0; --count) CHECK_OK(try_supply({}, supplied++));
    }
    void deliver() const {
        clients[0].perform({});
        CHECK_EQUAL(DAT_DTO_SUCCESS, dto(arrivals.next()).status);
    }
    DAT_SRQ_PARAM parameters() const {
        DAT_SRQ_PARAM found{};
        CHECK_OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &found));
        return found;
    }
    void expect_watermark(DAT_HANDLE subject, DAT_COUNT reason) const {
        const DAT_EVENT event = far.async.expect(DAPPLE_ASYNC_WATERMARK);
        CHECK_EQUAL(subject, event.event_data.asynch_error_event_data.dat_handle);
        CHECK_EQUAL(reason, event.event_data.asynch_error_event_data.reason);
    }

    Adapter near;
    Adapter far;
    DAT_SRQ_HANDLE srq;
    Evd arrivals = far.evd(DAT_EVD_DTO_FLAG);
    Endpoint clients[2];
    Endpoint servers[2];
    uint64_t supplied = 0;
};

bool has_high_watermarks() {
    constexpr int soft_and_hard = 0x110;
    return (Adapter().provider.srq_watermarks_supported & soft_and_hard) != 0;
}
bool lacks_high_watermarks() { return !has_high_watermarks(); }

bool can_resize_an_srq() {
    const Adapter adapter;
    return adapter.is_soft() ||
           DAT_GET_TYPE(dat_srq_resize(adapter.srq(4), 100)) != DAT_MODEL_NOT_SUPPORTED;
}

}  // namespace

DAPPLE_IA_TEST(srq_create_checks_its_arguments) {
    const Adapter adapter;
    const Adapter other;
    CHECK_EQUAL(DAT_TRUE, adapter.provider.srq_supported);
    DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
    const auto create = [&](DAT_SRQ_ATTR attributes, DAT_HANDLE pz) {
        return dat_srq_create(adapter.ia, pz, &attributes, &srq);
    };
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, adapter.async.handle, other.pz}) {
        CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ), create({8, 1, 0}, wrong));
    }
    const DAT_COUNT deepest = adapter.limits.max_recv_per_srq;
    for (const DAT_SRQ_ATTR wrong :
         {DAT_SRQ_ATTR{0, 1, 0}, {deepest + 1, 1, 0}, {8, -1, 0}, {8, 1000, 0}}) {
        CHECK_CODE(bad_argument(3), create(wrong, adapter.pz));
    }
    DAT_SRQ_ATTR good{8, 1, 0};
    CHECK_CODE(bad_argument(3), dat_srq_create(adapter.ia, adapter.pz, nullptr, &srq));
    CHECK_CODE(bad_argument(4), dat_srq_create(adapter.ia, adapter.pz, &good, nullptr));
    CHECK_OK(create({deepest, 1, 0}, adapter.pz));
}

DAPPLE_IA_TEST(an_srq_endpoint_takes_no_receives_and_keeps_its_srq) {
    const Adapter adapter;
    const Adapter other;
    const DAT_SRQ_HANDLE srq = adapter.srq(8);
    const Endpoint endpoint = adapter.endpoint({.srq = srq});
    CHECK_EQUAL(srq, query(endpoint).srq_handle);
    constexpr DAT_RETURN in_use = error(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
    CHECK_CODE(in_use, endpoint.try_receive({}));
    CHECK_CODE(in_use, dat_srq_free(srq));

    DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
    const auto create = [&](DAT_HANDLE pz, DAT_HANDLE queue) {
        return dat_ep_create_with_srq(adapter.ia, pz, endpoint.receives.handle,
                                      endpoint.requests.handle, endpoint.connection.handle, queue,
                                      nullptr, &ep);
    };
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, adapter.pz, other.srq(8)}) {
        CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_SRQ), create(adapter.pz, wrong));
    }
    const bool in_another_pz = create(make_pz(adapter), srq) == DAT_SUCCESS;
    CHECK_EQUAL(adapter.provider.srq_ep_pz_difference_supported == DAT_TRUE, in_another_pz);
    if (in_another_pz) CHECK_OK(dat_ep_free(ep));

    CHECK_OK(dat_srq_post_recv(srq, 0, nullptr, {}));
    CHECK_OK(dat_ep_free(endpoint.handle));
    CHECK_OK(dat_srq_free(srq));
}

DAPPLE_IA_TEST(srq_post_checks_its_arguments_and_the_depth) {
    SrqRig rig(2);
    std::vector<DAT_LMR_TRIPLET> segments(5, rig.far.buffer(8).local());
    CHECK_CODE(bad_argument(2), dat_srq_post_recv(rig.srq, -1, segments.data(), {}));
    CHECK_CODE(bad_argument(2), dat_srq_post_recv(rig.srq, 5, segments.data(), {}));
    CHECK_CODE(bad_argument(3), dat_srq_post_recv(rig.srq, 1, nullptr, {}));
    rig.supply(2);
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, rig.try_supply({}, 0));
    rig.deliver();
    rig.supply(1);
}

DAPPLE_IA_TEST(srq_query_follows_a_receive_until_its_event_is_taken) {
    SrqRig rig(10);
    const auto expect_counts = [&](DAT_COUNT available, DAT_COUNT outstanding) {
        const DAT_SRQ_PARAM found = rig.parameters();
        CHECK_EQUAL(available, found.available_dto_count);
        CHECK_EQUAL(outstanding, found.outstanding_dto_count);
    };
    const DAT_SRQ_PARAM found = rig.parameters();
    CHECK_EQUAL(DAT_SRQ_STATE_OPERATIONAL, found.srq_state);
    CHECK_EQUAL(rig.far.pz, found.pz_handle);
    CHECK_EQUAL(10, found.max_recv_dtos);
    CHECK_EQUAL(4, found.max_recv_iov);
    rig.supply(3);
    expect_counts(3, 3);
    rig.clients[0].perform({});
    await_queued(rig.arrivals, 1);
    expect_counts(2, 3);
    rig.arrivals.expect_completion(0);
    expect_counts(2, 2);

    DAT_COUNT held = -1;
    CHECK_OK(dat_ep_recv_query(rig.servers[0].handle, &held, nullptr));
    CHECK_EQUAL(rig.far.is_soft() ? 0 : DAT_VALUE_UNKNOWN, held);
}

DAPPLE_IA_TEST(srq_events_are_taken_out_of_order_across_endpoints) {
    constexpr size_t size = 64;
    SrqRig rig(2);
    const Endpoint slow_client = rig.near.endpoint();
    const Endpoint slow_server = rig.far.endpoint({.srq = rig.srq});
    connect(slow_client, rig.far, slow_server);
    const Buffer in = rig.far.buffer(2 * size);
    const Buffer out = rig.near.buffer(size);
    CHECK_OK(rig.try_supply(in.slot(0, size), 1000));
    slow_client.perform({Op::send, out.fill(1000)});
    await_queued(slow_server.receives, 1);

    // The other slot is used many times while that event waits.
    for (uint64_t id = 0; id < 10; ++id) {
        CHECK_OK(rig.try_supply(in.slot(1, size), id));
        rig.clients[id % 2].perform({Op::send, out.fill(id)});
        CHECK_EQUAL(rig.servers[id % 2].handle, dto(rig.arrivals.expect_completion(id)).ep_handle);
        in.slot(1, size).expect_pattern(id);
    }
    CHECK_EQUAL(slow_server.handle, dto(slow_server.receives.expect_completion(1000)).ep_handle);
    in.slot(0, size).expect_pattern(1000);
}

DAPPLE_IA_TEST(immediate_data_arrives_on_an_srq, has_immediate_data) {
    SrqRig rig;
    rig.supply(1);
    const Buffer target = rig.far.buffer(48);
    rig.clients[1].perform(
        {Op::write_immediate, rig.near.buffer(48).fill(1), target.remote(), 0, 0, 0xcafe'f00d});
    const DAT_EVENT event = rig.arrivals.expect_completion(0);
    CHECK_EQUAL(DAT_IB_DTO_EVENT, event.event_number);
    CHECK_EQUAL(rig.servers[1].handle, dto(event).ep_handle);
    CHECK_EQUAL(0xcafe'f00d, extension_data(event).val.immed.data);
    target.expect_pattern(1);
}

// dtestsrq waits for this event.
DAPPLE_IA_TEST(a_disconnect_reports_the_endpoint_and_leaves_the_srq_alone) {
    SrqRig rig;
    rig.supply(2);
    hang_up(rig.clients[1], rig.servers[1]);
    const DAT_EVENT event = rig.far.async.expect(DAT_ASYNC_ERROR_EP_BROKEN);
    CHECK_EQUAL(rig.servers[1].handle, event.event_data.asynch_error_event_data.dat_handle);
    rig.arrivals.expect_empty();
    rig.deliver();
    rig.deliver();
    rig.far.async.expect_empty();
}

DAPPLE_IA_TEST(srq_resize_checks_the_size) {
    SrqRig rig(4);
    rig.supply(4);
    CHECK_RETURNS(DAT_INVALID_STATE, dat_srq_resize(rig.srq, 3));
    CHECK_CODE(bad_argument(2), dat_srq_resize(rig.srq, 0));
    CHECK_CODE(bad_argument(2), dat_srq_resize(rig.srq, rig.far.limits.max_recv_per_srq + 1));
}

DAPPLE_IA_TEST(srq_resize_keeps_every_receive, can_resize_an_srq) {
    SrqRig rig(4);
    rig.supply(4);
    CHECK_OK(dat_srq_resize(rig.srq, 100));
    CHECK_EQUAL(100, rig.parameters().max_recv_dtos);
    rig.supply(96);
    for (uint64_t id = 0; id < 100; ++id) rig.clients[0].perform({});
    for (uint64_t id = 0; id < 100; ++id) rig.arrivals.expect_completion(id);

    CHECK_OK(dat_srq_resize(rig.srq, 2));
    rig.supply(2);
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, rig.try_supply({}, 0));
    rig.deliver();
}

DAPPLE_IA_TEST(the_low_watermark_reports_once_for_each_setting) {
    SrqRig rig;
    rig.supply(6);
    CHECK_CODE(bad_argument(2), dat_srq_set_lw(rig.srq, 9));
    CHECK_CODE(bad_argument(2), dat_srq_set_lw(rig.srq, -1));
    CHECK_OK(dat_srq_set_lw(rig.srq, 5));
    CHECK_EQUAL(5, rig.parameters().low_watermark);
    rig.deliver();
    rig.far.async.expect_empty();
    rig.deliver();
    rig.expect_watermark(rig.srq, DAT_SRQ_LOW_WATERMARK_EVENT);
    rig.deliver();
    rig.far.async.expect_empty();

    CHECK_OK(dat_srq_set_lw(rig.srq, 4));  // it is below that already
    rig.expect_watermark(rig.srq, DAT_SRQ_LOW_WATERMARK_EVENT);
    CHECK_OK(dat_srq_set_lw(rig.srq, 3));
    CHECK_OK(dat_srq_set_lw(rig.srq, DAT_SRQ_LW_DEFAULT));
    rig.deliver();
    settle();
    rig.far.async.expect_empty();
}

DAPPLE_IA_TEST(an_srq_does_not_shrink_below_its_low_watermark) {
    const Adapter adapter;
    const DAT_SRQ_HANDLE srq = adapter.srq(8);
    CHECK_OK(dat_srq_set_lw(srq, 6));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_srq_resize(srq, 5));
}

DAPPLE_IA_TEST(a_high_watermark_is_refused_where_there_is_none, lacks_high_watermarks) {
    const SrqRig rig;
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED, dat_ep_set_watermark(rig.servers[0].handle, 1, 1));
}

DAPPLE_IA_TEST(the_soft_high_watermark_reports_once_for_each_setting, has_high_watermarks) {
    SrqRig rig;
    const DAT_EP_HANDLE ep = rig.servers[0].handle;
    CHECK_CODE(bad_argument(2), dat_ep_set_watermark(ep, -2, DAT_WATERMARK_INFINITE));
    CHECK_CODE(bad_argument(3), dat_ep_set_watermark(ep, DAT_WATERMARK_INFINITE, -2));
    rig.supply(8);
    CHECK_OK(dat_ep_set_watermark(ep, 1, 1));
    rig.deliver();
    rig.far.async.expect_empty();
    for (int setting = 0; setting < 2; ++setting) {
        CHECK_OK(dat_ep_set_watermark(ep, 0, DAT_WATERMARK_INFINITE));
        rig.deliver();
        rig.deliver();
        rig.expect_watermark(ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
        rig.far.async.expect_empty();
    }
}

DAPPLE_IA_TEST(the_hard_high_watermark_breaks_that_connection_alone, has_high_watermarks) {
    SrqRig rig;
    rig.supply(2);
    CHECK_OK(dat_ep_set_watermark(rig.servers[1].handle, DAT_WATERMARK_INFINITE, 0));
    rig.clients[1].send({});
    rig.servers[1].connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    rig.clients[1].connection.expect_end();
    while (const auto event = rig.arrivals.try_dequeue()) {
        CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, dto(*event).status);
    }
    rig.deliver();
}

// This does not apply to verbs: a device has no high watermarks.
DAPPLE_IA_TEST(watermarks_count_the_receives_posted_to_an_endpoint, on_soft) {
    Pair pair;
    pair.server.receive({});
    pair.server.receive({});
    CHECK_OK(dat_ep_set_watermark(pair.server.handle, 1, 2));
    pair.b.async.expect(DAPPLE_ASYNC_WATERMARK);
    pair.server.receive({});
    pair.server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);

    CHECK_OK(dat_ep_reset(pair.server.handle));
    for (int i = 0; i < 3; ++i) pair.server.receive({});
    const Listener listener(pair.b);
    start_connect(pair.a.endpoint(), listener.service);
    listener.accept(pair.server);
    pair.server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
}

}  // namespace dapple::test
