// What the verbs manual allows a driver, and Soft-RoCE never does. The devices are real: each test
// puts a function of its own in front of one of the driver's.
#include <infiniband/verbs.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "tests/verbs/interposer.hpp"
#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {
namespace {

DAPPLE_TEST(a_waiter_wakes_although_its_cq_cannot_be_armed) {
    Link link;
    driver().req_notify_cq = [](ibv_cq*, int) { return ENOMEM; };
    // The first uses up the notification that was asked for before.
    for (uint64_t cookie = 0; cookie < 3; ++cookie) {
        link.server.receive({}, cookie);
        const Thread sender([&] {
            settle(std::chrono::milliseconds(400));
            link.client.perform({});
        });
        // A timeout would find the completion too.
        DAT_EVENT event;
        DAT_COUNT more = 0;
        CHECK_OK(dat_evd_wait(link.server.receives.handle, DAT_TIMEOUT_INFINITE, 1, &event, &more));
        CHECK_EQUAL(cookie, dto(event).user_cookie.as_64);
    }
}

DAPPLE_TEST(a_cq_that_cannot_be_polled_breaks_its_connection_and_gives_the_work_back) {
    Link link;
    link.server.receive({}, 1);
    driver().poll_cq = [](ibv_cq*, int, ibv_wc*) { return -1; };
    link.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    link.server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    link.b.async.expect(DAT_ASYNC_ERROR_EVD_OVERFLOW);
}

DAPPLE_TEST(only_the_defined_fields_of_a_failed_completion_are_read) {
    Link link;
    driver().poll_cq = [](ibv_cq* cq, int most, ibv_wc* completions) {
        const int count = real.poll_cq(cq, most, completions);
        for (ibv_wc* each = completions; each < completions + count; ++each) {
            if (each->status == IBV_WC_SUCCESS) continue;
            const ibv_wc defined = *each;
            std::memset(each, 0xff, sizeof *each);
            each->wr_id = defined.wr_id;
            each->status = defined.status;
            each->qp_num = defined.qp_num;
        }
        return count;
    };
    link.server.receive(link.b.buffer(8), 1);
    link.server.send(link.b.buffer(8), 2);  // it waits for a receive
    link.server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    const DAT_EVENT receive = link.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    CHECK_EQUAL(DAT_DTO_COMPLETION_EVENT, receive.event_number);
    CHECK_EQUAL(DAT_DTO_RECEIVE, dto(receive).operation);
    CHECK_AT_MOST(8, dto(receive).transfered_length);
    CHECK_EQUAL(DAT_DTO_SEND,
                dto(link.server.requests.expect_completion(2, DAT_DTO_ERR_FLUSHED)).operation);
}

DAPPLE_TEST(a_post_that_the_driver_has_no_room_for_changes_nothing) {
    Link link(roce, {.depth = 1});
    const Buffer bytes = link.b.buffer(8);
    const Request write{Op::write, bytes, link.a.buffer(8).remote()};
    ibv_context_ops& ops = driver();
    for (const auto refuse : {refuse_posts<ENOMEM>, refuse_posts<-ENOMEM>}) {
        refuse(ops);
        CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, link.server.try_receive(bytes));
        CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, link.server.try_post({.local = bytes}));
        CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, link.server.try_post(write));
        ops = real;
        warm_up(link);
    }
}

DAPPLE_TEST(a_post_that_a_failed_queue_pair_refuses_is_flushed) {
    for (const bool used : {false, true}) {
        Link link;
        const Buffer bytes = link.b.buffer(8);
        if (used) warm_up(link);
        refuse_posts<EIO>(driver());
        for (const uint64_t cookie : {1, 2}) {
            link.server.receive(bytes, cookie);
            link.server.send(bytes, cookie);
        }
        link.server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
        for (const Evd& evd : {link.server.receives, link.server.requests}) {
            for (const uint64_t cookie : {1, 2}) evd.expect_completion(cookie, DAT_DTO_ERR_FLUSHED);
            evd.expect_empty();
        }
    }
}

DAPPLE_TEST(an_accept_whose_receives_the_driver_refuses_fails_as_an_accept) {
    for (const char* parameters : {roce, iwarp}) {
        const Context context(parameters);
        const Adapter near(ia(parameters));
        const Adapter far(ia(parameters));
        refuse_posts<EINVAL>(driver());
        const Listener listener(far);
        const Endpoint server = far.endpoint();
        server.receive({}, 1);
        start_connect(near.endpoint(), listener.service);
        CHECK_OK(dat_cr_accept(listener.next_request(), server.handle, 0, nullptr));
        server.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
        server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
        server.connection.expect_empty();
    }
}

DAPPLE_TEST(iwarp_probes_come_first_from_the_side_that_connected) {
    static std::atomic<ibv_context*> first{nullptr};
    const auto note_first = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
        ibv_context* none = nullptr;
        first.compare_exchange_strong(none, qp->context);
        return real.post_send(qp, request, refused);
    };
    // Probing in the same round, the accepting side would be the first.
    setenv("DAPL_PEER_TIMEOUT_MS", "6000", 1);
    const Adapter accepting(ia(iwarp));
    driver().post_send = note_first;
    setenv("DAPL_PEER_TIMEOUT_MS", "7500", 1);
    const Adapter connecting(ia(iwarp));
    driver().post_send = note_first;
    connect(connecting.endpoint(), accepting, accepting.endpoint());
    sleep_until([] { return first != nullptr; }, "a probe");
    CHECK(first == last_opened);
}

}  // namespace
}  // namespace dapple::test::lab
