// Event dispatchers: their life, streams and length.
#include "tests/api/fixtures.hpp"

namespace dapple::test {

DAPPLE_IA_TEST(evd_query_repeats_what_was_asked) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    Evd evd;
    CHECK_OK(dat_evd_create(adapter.ia, 100, cno, DAT_EVD_DTO_FLAG, &evd.handle));
    const DAT_EVD_PARAM found = query(evd);
    CHECK(found.evd_qlen >= 100);
    CHECK_EQUAL(cno, found.cno_handle);
    CHECK_EQUAL(DAT_EVD_DTO_FLAG, found.evd_flags);

    const auto state = [&] { return query(evd).evd_state & 0xf; };
    CHECK_EQUAL(DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE, state());
    CHECK_OK(dat_evd_disable(evd.handle));
    CHECK_OK(dat_evd_set_unwaitable(evd.handle));
    CHECK_EQUAL(DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE, state());
    CHECK_OK(dat_evd_enable(evd.handle));
    CHECK_OK(dat_evd_clear_unwaitable(evd.handle));
    CHECK_EQUAL(DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE, state());
}

DAPPLE_IA_TEST(evd_create_checks_its_arguments) {
    const Adapter adapter;
    const Adapter other;
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    const auto create = [&](DAT_COUNT length, DAT_HANDLE cno, int flags = DAT_EVD_DTO_FLAG) {
        return dat_evd_create(adapter.ia, length, cno, static_cast<DAT_EVD_FLAGS>(flags), &evd);
    };
    CHECK_CODE(bad_argument(2), create(0, nullptr));
    CHECK_CODE(bad_argument(2), create(-1, nullptr));
    CHECK_CODE(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD),
               create(adapter.limits.max_evd_qlen + 1, nullptr));
    CHECK_RETURNS(DAT_INVALID_HANDLE, create(8, adapter.pz));
    CHECK_RETURNS(DAT_INVALID_HANDLE, create(8, make_cno(other)));
    CHECK_CODE(bad_argument(4), create(8, nullptr, 0x4000));
    CHECK_CODE(bad_argument(5), dat_evd_create(adapter.ia, 8, nullptr, DAT_EVD_DTO_FLAG, nullptr));
    CHECK_OK(create(adapter.limits.max_evd_qlen, nullptr));
}

DAPPLE_IA_TEST(an_empty_dto_evd_answers_without_the_error_class) {
    const Adapter adapter;
    const Evd transfers = adapter.evd(DAT_EVD_DTO_FLAG);
    const Evd connection = adapter.evd(DAT_EVD_CONNECTION_FLAG);
    DAT_EVENT event;
    DAT_COUNT more = 0;
    CHECK_CODE(bare(DAT_QUEUE_EMPTY), dat_evd_dequeue(transfers.handle, &event));
    CHECK_CODE(error(DAT_QUEUE_EMPTY), dat_evd_dequeue(connection.handle, &event));
    CHECK_CODE(bare(DAT_TIMEOUT_EXPIRED), dat_evd_wait(transfers.handle, 1, 1, &event, &more));
    CHECK_CODE(error(DAT_TIMEOUT_EXPIRED), dat_evd_wait(connection.handle, 1, 1, &event, &more));
    CHECK_CODE(bad_argument(2), dat_evd_dequeue(transfers.handle, nullptr));
}

DAPPLE_IA_TEST(software_events_keep_their_order_and_stop_at_the_length) {
    const Adapter adapter;
    const Evd evd = adapter.evd(DAT_EVD_SOFTWARE_FLAG, 5);
    const auto length = static_cast<uintptr_t>(query(evd).evd_qlen);
    for (uintptr_t i = 0; i < length; ++i) post_software(evd, i);
    CHECK_CODE(error(DAT_QUEUE_FULL), try_post_software(evd, 999));

    const DAT_EVENT first = evd.next();
    CHECK_EQUAL(evd.handle, first.evd_handle);
    CHECK_EQUAL(0, software_value(first));
    post_software(evd, length);
    for (uintptr_t i = 1; i <= length; ++i) CHECK_EQUAL(i, software_value(evd.next()));
    evd.expect_empty();
    adapter.async.expect_empty();
}

DAPPLE_IA_TEST(only_software_events_can_be_posted) {
    const Adapter adapter;
    const Evd evd = adapter.evd(DAT_EVD_SOFTWARE_FLAG);
    DAT_EVENT event{};
    event.event_number = DAT_DTO_COMPLETION_EVENT;
    CHECK_CODE(bad_argument(2), dat_evd_post_se(evd.handle, &event));
    CHECK_CODE(bad_argument(2), dat_evd_post_se(evd.handle, nullptr));
    evd.expect_empty();
}

DAPPLE_IA_TEST(every_mix_of_streams_is_advertised_and_accepted) {
    const Adapter adapter;
    constexpr int streams[] = {DAT_EVD_SOFTWARE_FLAG,   DAT_EVD_CR_FLAG,       DAT_EVD_DTO_FLAG,
                               DAT_EVD_CONNECTION_FLAG, DAT_EVD_RMR_BIND_FLAG, DAT_EVD_ASYNC_FLAG};
    for (size_t i = 0; i < std::size(streams); ++i) {
        for (size_t j = 0; j < std::size(streams); ++j) {
            CHECK_EQUAL(DAT_TRUE, adapter.provider.evd_stream_merging_supported[i][j]);
            CHECK_OK(dat_evd_free(adapter.evd(streams[i] | streams[j]).handle));
        }
    }
}

DAPPLE_IA_TEST(one_evd_carries_a_whole_connection_in_order) {
    Adapter near;
    Adapter far;
    const Evd all = far.evd(DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG);
    const Endpoint server = far.endpoint({.receives = all, .requests = all, .connection = all});
    const Endpoint client = near.endpoint();
    const Qualifier qualifier;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create(far.ia, qualifier.value(), all.handle, DAT_PSP_CONSUMER_FLAG, &psp));
    server.receive(far.buffer(8), 1);
    server.receive(far.buffer(8), 2);

    start_connect(client, {far.address(), qualifier.value()});
    CHECK_OK(dat_cr_accept(next_arrival(all).cr_handle, server.handle, 0, nullptr));
    post_software(all, 7);
    const DAT_EVENT one = all.next();
    const DAT_EVENT other = all.next();
    const bool software_first = one.event_number == DAT_SOFTWARE_EVENT;
    CHECK_EQUAL(7, software_value(software_first ? one : other));
    CHECK_EQUAL(DAT_CONNECTION_EVENT_ESTABLISHED, (software_first ? other : one).event_number);

    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    client.send(near.buffer(8));
    client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    all.expect_completion(1);
    all.expect_completion(2, DAT_DTO_ERR_FLUSHED);
    all.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    all.expect_empty();
}

DAPPLE_IA_TEST(resize_changes_the_length_but_not_below_what_is_queued) {
    const Adapter adapter;
    const Evd evd = adapter.evd(DAT_EVD_SOFTWARE_FLAG, 4);
    for (uintptr_t i = 0; i < 4; ++i) post_software(evd, i);
    CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_resize(evd.handle, 3));
    CHECK_CODE(bad_argument(2), dat_evd_resize(evd.handle, 0));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES,
                  dat_evd_resize(evd.handle, adapter.limits.max_evd_qlen + 1));

    CHECK_OK(dat_evd_resize(evd.handle, 500));
    CHECK(query(evd).evd_qlen >= 500);
    for (uintptr_t i = 4; i < 500; ++i) post_software(evd, i);
    for (uintptr_t i = 0; i < 500; ++i) CHECK_EQUAL(i, software_value(evd.next()));
    CHECK_OK(dat_evd_resize(evd.handle, 1));
}

DAPPLE_IA_TEST(resize_in_use_loses_nothing) {
    constexpr uint64_t window = 32;
    constexpr uint64_t messages = 20 * window;
    Pair pair({.depth = window});
    std::atomic<bool> finished = false;
    Thread resizer([&] {
        for (int turn = 0; !finished; ++turn) {
            const DAT_COUNT length = turn % 2 == 0 ? 1000 : DAT_COUNT{window};
            CHECK_OK(dat_evd_resize(pair.server.receives.handle, length));
            CHECK_OK(dat_evd_resize(pair.client.requests.handle, length));
            std::this_thread::yield();
        }
    });
    Thread traffic([&] {
        for (uint64_t base = 0; base < messages; base += window) {
            for (uint64_t id = base; id < base + window; ++id) {
                pair.server.receive({}, id);
                pair.client.send({}, id);
            }
            for (uint64_t id = base; id < base + window; ++id) {
                pair.server.receives.expect_completion(id);
                pair.client.requests.expect_completion(id);
            }
        }
        finished = true;
    });
}

DAPPLE_IA_TEST(an_evd_is_not_freed_while_in_use) {
    const Adapter adapter;
    const Endpoint endpoint = adapter.endpoint();
    Listener listener(adapter);
    const Evd used[] = {endpoint.receives, endpoint.requests, endpoint.connection,
                        listener.requests};
    for (const Evd evd : used) {
        CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE),
                   dat_evd_free(evd.handle));
    }
    CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_free(adapter.async.handle));
    CHECK_OK(dat_ep_free(endpoint.handle));
    listener.close();
    for (const Evd evd : used) CHECK_OK(dat_evd_free(evd.handle));
}

DAPPLE_IA_TEST(events_outlive_their_endpoint_and_go_with_their_evd) {
    Pair pair;
    for (uint64_t id = 0; id < 4; ++id) pair.server.receive({}, id);
    CHECK_OK(dat_ep_free(pair.server.handle));
    const DAT_EVENT event = pair.server.receives.expect_completion(0, DAT_DTO_ERR_FLUSHED);
    CHECK_EQUAL(pair.server.handle, dto(event).ep_handle);
    CHECK_OK(dat_evd_free(pair.server.receives.handle));
    CHECK_OK(dat_evd_free(pair.server.connection.handle));
}

}  // namespace dapple::test
