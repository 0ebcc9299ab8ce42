// Waiting on an EVD: thresholds, timeouts, and what does and does not wake a waiter.
#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// A waiter sleeps in another way when its EVD takes completions.
constexpr int both_kinds_of_evd[] = {DAT_EVD_SOFTWARE_FLAG,
                                     DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG};

// A connection whose two endpoints have these completion flags.
struct FlaggedPair {
    FlaggedPair(DAT_COMPLETION_FLAGS for_requests, DAT_COMPLETION_FLAGS for_receives) {
        DAT_EP_ATTR attributes = a.endpoint_attributes();
        attributes.request_completion_flags = for_requests;
        attributes.recv_completion_flags = for_receives;
        client = make_endpoint(a, &attributes);
        server = make_endpoint(b, &attributes);
        connect(client, b, server);
    }

    Adapter a;
    Adapter b;
    Endpoint client;
    Endpoint server;
};

}  // namespace

DAPPLE_IA_TEST(wait_checks_its_arguments) {
    const Adapter adapter;
    const Evd evd = adapter.evd(DAT_EVD_SOFTWARE_FLAG);
    post_software(evd, 1);
    DAT_EVENT event;
    DAT_COUNT more = 0;
    CHECK_CODE(bad_argument(3), dat_evd_wait(evd.handle, 0, 0, &event, &more));
    CHECK_CODE(bad_argument(3),
               dat_evd_wait(evd.handle, 0, query(evd).evd_qlen + 1, &event, &more));
    CHECK_CODE(bad_argument(4), dat_evd_wait(evd.handle, 0, 1, nullptr, &more));
    CHECK_CODE(bad_argument(5), dat_evd_wait(evd.handle, 0, 1, &event, nullptr));
    CHECK_OK(dat_evd_wait(evd.handle, 0, 1, &event, &more));
    CHECK_EQUAL(1, software_value(event));
}

DAPPLE_IA_TEST(a_timeout_lasts_its_time_and_takes_nothing) {
    const Adapter adapter;
    for (const int kind : both_kinds_of_evd) {
        const Evd evd = adapter.evd(kind);
        post_software(evd, 1);
        post_software(evd, 2);
        DAT_EVENT event;
        DAT_COUNT more = 0;
        const Deadline due(std::chrono::microseconds(10'900));
        CHECK_RETURNS(DAT_TIMEOUT_EXPIRED, dat_evd_wait(evd.handle, 10'900, 3, &event, &more));
        CHECK(due.passed());
        CHECK_EQUAL(2, more);
        CHECK_OK(dat_evd_wait(evd.handle, 0, 2, &event, &more));
        CHECK_EQUAL(1, software_value(event));
        CHECK_EQUAL(1, more);
    }
}

DAPPLE_IA_TEST(a_waiter_sleeps_until_its_threshold) {
    Pair pair;
    for (uint64_t id = 0; id < 3; ++id) pair.server.receive({}, id);
    EvdWaiter waiter(pair.server.receives, 3);
    pair.client.perform({});
    pair.client.perform({});
    waiter.call.expect_still_blocked();
    pair.client.perform({});
    CHECK_OK(waiter.call.result());
    CHECK_EQUAL(0, dto(waiter.event).user_cookie.as_64);
    CHECK_EQUAL(2, waiter.more);
}

DAPPLE_IA_TEST(a_waiter_has_the_evd_to_itself) {
    const Adapter adapter;
    for (const int kind : both_kinds_of_evd) {
        const Evd evd = adapter.evd(kind);
        EvdWaiter waiter(evd);
        DAT_EVENT event;
        DAT_COUNT more = 0;
        CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_dequeue(evd.handle, &event));
        CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_wait(evd.handle, 0, 1, &event, &more));
        post_software(evd, 4);
        CHECK_OK(waiter.call.result());
        CHECK_EQUAL(4, software_value(waiter.event));
        evd.expect_empty();
    }
}

DAPPLE_IA_TEST(an_unwaitable_evd_releases_its_waiter_and_still_queues) {
    const Adapter adapter;
    for (const int kind : both_kinds_of_evd) {
        const Evd evd = adapter.evd(kind);
        constexpr DAT_RETURN refused = error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE);
        EvdWaiter waiter(evd);
        CHECK_OK(dat_evd_set_unwaitable(evd.handle));
        CHECK_CODE(refused, waiter.call.result());

        post_software(evd, 1);
        post_software(evd, 2);
        CHECK_CODE(refused, dat_evd_wait(evd.handle, 0, 1, &waiter.event, &waiter.more));
        CHECK_EQUAL(1, software_value(evd.polling().next()));
        CHECK_OK(dat_evd_clear_unwaitable(evd.handle));
        CHECK_EQUAL(2, software_value(evd.next()));
    }
}

DAPPLE_IA_TEST(a_waiter_is_released_although_the_evd_is_waitable_again_at_once) {
    const Adapter adapter;
    const Evd evd = adapter.evd(DAT_EVD_DTO_FLAG);
    EvdWaiter waiter(evd);
    CHECK_OK(dat_evd_set_unwaitable(evd.handle));
    CHECK_OK(dat_evd_clear_unwaitable(evd.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, waiter.call.result());
}

DAPPLE_IA_TEST(an_evd_is_not_freed_under_its_waiter) {
    const Adapter adapter;
    for (const int kind : both_kinds_of_evd) {
        const Evd evd = adapter.evd(kind);
        EvdWaiter waiter(evd);
        CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER),
                   dat_evd_free(evd.handle));
        CHECK_OK(dat_evd_set_unwaitable(evd.handle));
        CHECK_OK(dat_evd_free(evd.handle));
        CHECK_RETURNS(DAT_INVALID_STATE, waiter.call.result());
    }
}

DAPPLE_IA_TEST(a_signal_interrupts_a_wait_and_no_event_is_lost) {
    const Adapter adapter;
    for (const int kind : both_kinds_of_evd) {
        const Evd evd = adapter.evd(kind);
        post_software(evd, 1);
        EvdWaiter waiter(evd, 2);
        waiter.call.interrupt();
        CHECK_RETURNS(DAT_INTERRUPTED_CALL, waiter.call.result());
        CHECK_EQUAL(1, waiter.more);
        CHECK_EQUAL(1, software_value(evd.next()));
    }
}

DAPPLE_IA_TEST(an_unsignalled_completion_is_queued_and_wakes_nobody) {
    FlaggedPair pair(DAT_COMPLETION_UNSIGNALLED_FLAG, DAT_COMPLETION_DEFAULT_FLAG);
    pair.server.receive({}, 1);
    pair.server.receive({}, 2);
    EvdWaiter waiter(pair.client.requests);
    pair.client.send({}, 1, DAT_COMPLETION_UNSIGNALLED_FLAG);
    pair.server.receives.expect_completion(1);
    waiter.call.expect_still_blocked();

    pair.client.send({}, 2);
    CHECK_OK(waiter.call.result());
    CHECK_EQUAL(1, dto(waiter.event).user_cookie.as_64);
    pair.client.requests.expect_completion(2);
}

DAPPLE_IA_TEST(a_wait_that_runs_out_of_time_returns_an_unsignalled_completion) {
    FlaggedPair pair(DAT_COMPLETION_UNSIGNALLED_FLAG, DAT_COMPLETION_DEFAULT_FLAG);
    pair.server.receive({});
    Thread sender([&] {
        settle(std::chrono::milliseconds(5));
        pair.client.send({}, 1, DAT_COMPLETION_UNSIGNALLED_FLAG);
    });
    DAT_EVENT event;
    DAT_COUNT more = 0;
    while (dat_evd_wait(pair.client.requests.handle, 50'000, 1, &event, &more) != DAT_SUCCESS) {
        CHECK_EQUAL(0, more);
    }
    CHECK_EQUAL(1, dto(event).user_cookie.as_64);
}

DAPPLE_IA_TEST(unsignalled_means_nothing_unless_the_endpoint_asked_for_it) {
    Pair pair;
    pair.server.receive({});
    EvdWaiter waiter(pair.client.requests);
    pair.client.send({}, 1, DAT_COMPLETION_UNSIGNALLED_FLAG);
    CHECK_OK(waiter.call.result());
    CHECK_EQUAL(1, dto(waiter.event).user_cookie.as_64);
}

// This does not apply to verbs: a completion on verbs does not say whether it was solicited.
DAPPLE_IA_TEST(only_a_solicited_message_wakes_a_receiver_that_asked_for_that, on_soft) {
    FlaggedPair pair(DAT_COMPLETION_DEFAULT_FLAG, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
    pair.server.receive({}, 1);
    pair.server.receive({}, 2);
    EvdWaiter waiter(pair.server.receives);
    pair.client.perform({});
    waiter.call.expect_still_blocked();

    pair.client.perform({.flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG});
    CHECK_OK(waiter.call.result());
    CHECK_EQUAL(1, dto(waiter.event).user_cookie.as_64);
    CHECK_EQUAL(1, waiter.more);
}

DAPPLE_IA_TEST(a_failed_completion_always_wakes_the_waiter) {
    FlaggedPair pair(DAT_COMPLETION_DEFAULT_FLAG, DAT_COMPLETION_UNSIGNALLED_FLAG);
    CHECK_OK(dat_ep_post_recv(pair.server.handle, 0, nullptr, cookie(1),
                              DAT_COMPLETION_UNSIGNALLED_FLAG));
    EvdWaiter waiter(pair.server.receives);
    pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    CHECK_OK(waiter.call.result());
    CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, dto(waiter.event).status);
}

}  // namespace dapple::test
