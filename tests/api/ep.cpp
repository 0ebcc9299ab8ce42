// Endpoints apart from connecting: create, query, modify, status and free.
#include <deque>

#include "tests/api/fixtures.hpp"

namespace dapple::test {

DAPPLE_IA_TEST(ep_query_repeats_what_was_asked) {
    const Adapter adapter;
    const Endpoint endpoint = adapter.endpoint({.depth = 33, .segments = 3});
    const DAT_EP_PARAM found = query(endpoint);
    CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, found.ep_state);
    CHECK_EQUAL(adapter.pz, found.pz_handle);
    CHECK_EQUAL(endpoint.receives.handle, found.recv_evd_handle);
    CHECK_EQUAL(endpoint.requests.handle, found.request_evd_handle);
    CHECK_EQUAL(endpoint.connection.handle, found.connect_evd_handle);
    CHECK(found.srq_handle == DAT_HANDLE_NULL);
    CHECK_EQUAL(adapter.address().ss_family, found.local_ia_address_ptr->sa_family);
    CHECK(found.remote_ia_address_ptr != nullptr);
    CHECK_EQUAL(33, found.ep_attr.max_recv_dtos);
    CHECK_EQUAL(33, found.ep_attr.max_request_dtos);
    CHECK_EQUAL(3, found.ep_attr.max_recv_iov);
    CHECK_EQUAL(3, found.ep_attr.max_request_iov);
    CHECK_EQUAL("", endpoint.link());
}

DAPPLE_IA_TEST(ep_create_checks_its_handles) {
    const Adapter adapter;
    const Adapter other;
    const Endpoint model = adapter.endpoint();
    const DAT_EVD_HANDLE transfers = model.receives.handle;
    const DAT_EVD_HANDLE connection = model.connection.handle;
    DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
    const auto create = [&](DAT_HANDLE pz, DAT_HANDLE in, DAT_HANDLE out, DAT_HANDLE events) {
        return dat_ep_create(adapter.ia, pz, in, out, events, nullptr, &ep);
    };
    const auto wrong = [](DAT_RETURN_SUBTYPE which) { return error(DAT_INVALID_HANDLE, which); };
    for (DAT_HANDLE pz : {other.pz, transfers}) {
        CHECK_CODE(wrong(DAT_INVALID_HANDLE_PZ), create(pz, transfers, transfers, connection));
    }
    for (DAT_HANDLE evd : {adapter.pz, adapter.async.handle, other.evd(0xf0).handle}) {
        CHECK_CODE(wrong(DAT_INVALID_HANDLE_EVD_RECV),
                   create(adapter.pz, evd, transfers, connection));
        CHECK_CODE(wrong(DAT_INVALID_HANDLE_EVD_REQUEST),
                   create(adapter.pz, transfers, evd, connection));
    }
    for (DAT_HANDLE evd : {adapter.pz, adapter.async.handle, other.evd(DAT_EVD_DTO_FLAG).handle}) {
        CHECK_CODE(wrong(DAT_INVALID_HANDLE_EVD_CONN),
                   create(adapter.pz, transfers, transfers, evd));
    }
    CHECK_CODE(bad_argument(7), dat_ep_create(adapter.ia, adapter.pz, transfers, transfers,
                                              connection, nullptr, nullptr));
    CHECK_OK(dat_ep_free(model.handle));
    CHECK_OK(dat_evd_free(transfers));
    CHECK_OK(dat_pz_free(adapter.pz));
}

// dapltest -T L -w 2
DAPPLE_IA_TEST(the_connection_evd_may_be_of_another_open) {
    Adapter near;
    Adapter far;
    Adapter lender;
    const Evd events = lender.evd(DAT_EVD_CONNECTION_FLAG);
    const auto in_use = error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
    const Evd briefly = lender.evd(DAT_EVD_CONNECTION_FLAG);
    const Endpoint idle = near.endpoint({.connection = briefly});
    CHECK_CODE(in_use, dat_evd_free(briefly.handle));
    CHECK_OK(dat_ep_free(idle.handle));
    CHECK_OK(dat_evd_free(briefly.handle));

    const Endpoint client = near.endpoint({.connection = events});
    const Endpoint server = far.endpoint();
    connect(client, far, server);
    CHECK_EQUAL(events.handle, query(client).connect_evd_handle);

    lender.close();
    CHECK(query(client).connect_evd_handle == DAT_HANDLE_NULL);
    expect_message_passes(near, client, far, server);
    client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    server.connection.expect_end();
    CHECK_OK(dat_ep_free(client.handle));
}

DAPPLE_IA_TEST(ep_create_refuses_attributes_beyond_the_advertised_limits) {
    const Adapter adapter;
    const Endpoint model = adapter.endpoint();
    const auto with = [&](auto member, auto value) {
        DAT_EP_ATTR attributes = adapter.endpoint_attributes();
        attributes.*member = value;
        DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
        const DAT_RETURN code =
            dat_ep_create(adapter.ia, adapter.pz, model.receives.handle, model.requests.handle,
                          model.connection.handle, &attributes, &ep);
        if (code == DAT_SUCCESS) CHECK_OK(dat_ep_free(ep));
        return code;
    };
    const DAT_IA_ATTR& limits = adapter.limits;
    const std::pair<DAT_COUNT DAT_EP_ATTR::*, DAT_COUNT> bounded[] = {
        {&DAT_EP_ATTR::max_recv_dtos, limits.max_dto_per_ep},
        {&DAT_EP_ATTR::max_request_dtos, limits.max_dto_per_ep},
        {&DAT_EP_ATTR::max_recv_iov, limits.max_iov_segments_per_dto},
        {&DAT_EP_ATTR::max_request_iov, limits.max_iov_segments_per_dto},
        {&DAT_EP_ATTR::max_rdma_read_in, limits.max_rdma_read_per_ep_in},
        {&DAT_EP_ATTR::max_rdma_read_out, limits.max_rdma_read_per_ep_out}};
    for (const auto& [member, limit] : bounded) {
        const Context context("the limit of ", limit);
        CHECK_OK(with(member, limit));
        CHECK_RETURNS(DAT_INVALID_PARAMETER, with(member, limit + 1));
        CHECK_RETURNS(DAT_INVALID_PARAMETER, with(member, -1));
    }
    CHECK_CODE(bad_argument(6), with(&DAT_EP_ATTR::max_recv_dtos, 0));
    CHECK_CODE(bad_argument(6), with(&DAT_EP_ATTR::max_request_dtos, 0));
    CHECK_CODE(bad_argument(6), with(&DAT_EP_ATTR::max_recv_iov, 0));
    CHECK_CODE(bad_argument(6),
               with(&DAT_EP_ATTR::recv_completion_flags, DAT_COMPLETION_SUPPRESS_FLAG));
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED,
                  with(&DAT_EP_ATTR::service_type, static_cast<DAT_SERVICE_TYPE>(9)));
}

DAPPLE_IA_TEST(an_endpoint_may_lack_one_direction) {
    Adapter near;
    Adapter far;
    Endpoint sender{.receives = {},
                    .requests = near.evd(DAT_EVD_DTO_FLAG),
                    .connection = near.evd(DAT_EVD_CONNECTION_FLAG)};
    Endpoint receiver{.receives = far.evd(DAT_EVD_DTO_FLAG),
                      .requests = {},
                      .connection = far.evd(DAT_EVD_CONNECTION_FLAG)};
    CHECK_OK(dat_ep_create(near.ia, near.pz, nullptr, sender.requests.handle,
                           sender.connection.handle, nullptr, &sender.handle));
    CHECK_OK(dat_ep_create(far.ia, far.pz, receiver.receives.handle, nullptr,
                           receiver.connection.handle, nullptr, &receiver.handle));
    connect(sender, far, receiver);
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, sender.try_receive({}));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, receiver.try_post({}));
    expect_message_passes(near, sender, far, receiver);
    hang_up(sender, receiver);
}

DAPPLE_IA_TEST(modify_changes_only_what_the_mask_names) {
    const Adapter adapter;
    const Endpoint endpoint = adapter.endpoint({.depth = 2});
    DAT_EP_PARAM wanted{};
    wanted.ep_attr.max_recv_dtos = 3;
    wanted.ep_attr.max_request_dtos = 9;
    wanted.pz_handle = make_pz(adapter);
    CHECK_OK(dat_ep_modify(endpoint.handle,
                           DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS | DAT_EP_FIELD_PZ_HANDLE, &wanted));
    const DAT_EP_PARAM found = query(endpoint);
    CHECK_EQUAL(3, found.ep_attr.max_recv_dtos);
    CHECK_EQUAL(2, found.ep_attr.max_request_dtos);
    CHECK_EQUAL(wanted.pz_handle, found.pz_handle);
    CHECK_EQUAL(endpoint.receives.handle, found.recv_evd_handle);

    for (int i = 0; i < 3; ++i) endpoint.receive({});
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, endpoint.try_receive({}));
    CHECK_OK(dat_pz_free(adapter.pz));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_pz_free(wanted.pz_handle));
}

DAPPLE_IA_TEST(receives_posted_before_connecting_survive_modify) {
    Adapter near;
    Adapter far;
    const Endpoint client = near.endpoint();
    Endpoint server = far.endpoint({.depth = 2});
    const Buffer in = far.buffer(128);
    server.receive(in.slot(0, 64), 0);
    server.receive({in.slice(64, 32), in.slice(96, 32)}, 1);

    DAT_EP_PARAM wanted{};
    wanted.ep_attr.max_recv_dtos = 1;
    CHECK_RETURNS(DAT_INVALID_STATE,
                  dat_ep_modify(server.handle, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &wanted));
    wanted.ep_attr.max_recv_iov = 1;
    CHECK_RETURNS(DAT_INVALID_STATE,
                  dat_ep_modify(server.handle, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &wanted));

    const Evd former = std::exchange(server.receives, far.evd(DAT_EVD_DTO_FLAG));
    wanted.recv_evd_handle = server.receives.handle;
    wanted.ep_attr.max_recv_dtos = 100;
    CHECK_OK(dat_ep_modify(
        server.handle, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS | DAT_EP_FIELD_RECV_EVD_HANDLE, &wanted));
    former.expect_empty();
    CHECK_OK(dat_evd_free(former.handle));

    connect(client, far, server);
    for (uint64_t id = 0; id < 2; ++id) {
        client.perform({Op::send, near.buffer(64).fill(id)});
        server.receives.expect_completion(id);
        in.slot(id, 64).expect_pattern(id);
    }
}

DAPPLE_IA_TEST(a_refused_modify_changes_nothing) {
    Pair pair;
    const Endpoint idle = pair.a.endpoint();
    DAT_EP_PARAM wanted = query(idle);
    wanted.pz_handle = make_pz(pair.a);
    const auto modify = [&](DAT_EP_PARAM_MASK more) {
        return dat_ep_modify(idle.handle, DAT_EP_FIELD_PZ_HANDLE | more, &wanted);
    };
    for (const DAT_EP_PARAM_MASK fixed :
         {DAT_EP_FIELD_IA_HANDLE, DAT_EP_FIELD_EP_STATE, DAT_EP_FIELD_LOCAL_IA_ADDRESS_PTR,
          DAT_EP_FIELD_REMOTE_PORT_QUAL, DAT_EP_FIELD_ALL + 1}) {
        CHECK_CODE(bad_argument(2), modify(fixed));
    }
    wanted.ep_attr.max_request_dtos = pair.a.limits.max_dto_per_ep + 1;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, modify(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS));
    wanted.connect_evd_handle = idle.receives.handle;
    CHECK_RETURNS(DAT_INVALID_HANDLE, modify(DAT_EP_FIELD_CONNECT_EVD_HANDLE));
    CHECK_CODE(bad_argument(3), dat_ep_modify(idle.handle, DAT_EP_FIELD_PZ_HANDLE, nullptr));
    CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED),
               dat_ep_modify(pair.client.handle, DAT_EP_FIELD_PZ_HANDLE, &wanted));
    CHECK_EQUAL(pair.a.pz, query(idle).pz_handle);
    CHECK_OK(dat_pz_free(wanted.pz_handle));
}

DAPPLE_IA_TEST(status_and_recv_query_count_outstanding_work) {
    Pair pair;
    const auto idle = [](const Endpoint& endpoint) {
        DAT_BOOLEAN receives = DAT_FALSE;
        DAT_BOOLEAN requests = DAT_FALSE;
        CHECK_OK(dat_ep_get_status(endpoint.handle, nullptr, &receives, &requests));
        return text(receives == DAT_TRUE ? "idle" : "busy", "/",
                    requests == DAT_TRUE ? "idle" : "busy");
    };
    const auto expect_held = [&](DAT_COUNT count) {
        DAT_COUNT allocated = -1;
        DAT_COUNT span = -1;
        CHECK_OK(dat_ep_recv_query(pair.server.handle, &allocated, nullptr));
        CHECK_OK(dat_ep_recv_query(pair.server.handle, nullptr, &span));
        CHECK_EQUAL(count, allocated);
        CHECK_EQUAL(count, span);
    };
    CHECK_EQUAL("idle/idle", idle(pair.server));
    expect_held(0);
    pair.server.receive({}, 1);
    pair.server.receive({}, 2);
    CHECK_EQUAL("busy/idle", idle(pair.server));
    expect_held(2);
    for (const uint64_t id : {1, 2}) {
        pair.client.perform({});
        pair.server.receives.expect_completion(id);
        expect_held(static_cast<DAT_COUNT>(2 - id));
    }
    CHECK_EQUAL("idle/idle", idle(pair.server));
    CHECK_EQUAL("idle/idle", idle(pair.client));
    CHECK_OK(dat_ep_get_status(pair.client.handle, nullptr, nullptr, nullptr));

    if (!pair.a.is_soft()) return;  // an iWARP device does not hold a Send back
    pair.client.send(pair.a.buffer(mib));
    CHECK_EQUAL("idle/busy", idle(pair.client));
}

// Open MPI does this.
DAPPLE_IA_TEST(freeing_a_connected_endpoint_disconnects_it) {
    Pair pair;
    pair.client.receive({}, 1);
    pair.server.receive({}, 2);
    CHECK_OK(dat_ep_free(pair.client.handle));
    pair.client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    pair.server.receives.expect_completion(2, DAT_DTO_ERR_FLUSHED);
}

DAPPLE_IA_TEST(many_threads_close_many_endpoints_at_once) {
    constexpr size_t threads = 8;
    constexpr size_t connections = 8 * threads;
    Adapter near;
    Adapter far;
    const Listener listener(far);
    const auto shared_evds = [](const Adapter& adapter) {
        const Evd transfers = adapter.evd(DAT_EVD_DTO_FLAG);
        return EndpointOptions{.depth = 2, .receives = transfers, .requests = transfers};
    };
    const EndpointOptions options[] = {shared_evds(near), shared_evds(far)};
    std::vector<Endpoint> ends;  // each client, then its server
    for (size_t i = 0; i < connections; ++i) {
        ends.push_back(near.endpoint(options[0]));
        ends.push_back(far.endpoint(options[1]));
        connect(ends[2 * i], listener, ends[2 * i + 1]);
        ends[2 * i].receive({}, i);
        ends[2 * i + 1].receive({}, i);
    }
    {
        std::deque<Thread> closers;
        for (size_t first = 0; first < threads; ++first) {
            closers.emplace_back([&, first] {
                for (size_t i = first; i < ends.size(); i += threads) {
                    if (i % 3 != 0) {
                        ends[i].disconnect(i % 3 == 1 ? DAT_CLOSE_GRACEFUL_FLAG
                                                      : DAT_CLOSE_ABRUPT_FLAG);
                        ends[i].connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
                        ends[i].connection.expect_empty();
                    }
                    CHECK_OK(dat_ep_free(ends[i].handle));
                }
            });
        }
    }
    for (const EndpointOptions& side : options) {
        std::vector<bool> flushed(connections);
        for (size_t i = 0; i < connections; ++i) {
            const DAT_DTO_COMPLETION_EVENT_DATA event = dto(side.receives.next());
            CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, event.status);
            CHECK(!flushed.at(event.user_cookie.as_64));
            flushed[event.user_cookie.as_64] = true;
        }
        side.receives.expect_empty();
        CHECK_OK(dat_evd_free(side.receives.handle));
    }
}

}  // namespace dapple::test
