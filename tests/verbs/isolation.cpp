// A cancelled thread, a slow device or a dead peer harms nothing but its own work.
#include <pthread.h>

#include <cstdlib>

#include "provider/verbs/queues/posted_ring.hpp"
#include "tests/datagram/station.hpp"
#include "tests/verbs/interposer.hpp"
#include "tests/verbs/plain_peer.hpp"

namespace dapple::test::lab {
namespace {

// ---- Cancellation

// Runs `body` in a thread that has a cancellation pending, which must not be acted on or disabled.
void run_with_cancellation_pending(const std::function<void()>& body) {
    int state = PTHREAD_CANCEL_DISABLE;
    Thread([&] {
        pthread_cancel(pthread_self());
        body();
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    }).join();
    CHECK_EQUAL(PTHREAD_CANCEL_ENABLE, state);
}

void dequeue_success(const Evd& evd) {
    DAT_EVENT event;
    for (const Deadline deadline; dat_evd_dequeue(evd.handle, &event) != DAT_SUCCESS;) {
        CHECK(!deadline.passed());
    }
    CHECK_EQUAL(DAT_DTO_SUCCESS, dto(event).status);
}

// Both drivers ring their doorbell with write(2), which is a cancellation point.
DAPPLE_TEST(a_post_is_no_cancellation_point) {
    for (const char* parameters : {roce, iwarp}) {
        Link link(parameters);
        const Buffer out = link.a.buffer(8).fill(3);
        const Buffer in = link.b.buffer(8);
        run_with_cancellation_pending([&] {
            // The later posts take the fast path.
            for (int i = 0; i < 100; ++i) {
                link.server.receive(in);
                link.client.send(out);
                dequeue_success(link.client.requests);
                dequeue_success(link.server.receives);
            }
        });
        in.expect_pattern(3);
    }
}

DAPPLE_TEST(a_datagram_post_is_no_cancellation_point) {
    Station sender({}, ia());
    Station receiver({}, ia());
    const Resolved link = resolve(sender.ep, receiver, receiver.ep);
    const Buffer out = sender.buffer(8);
    receiver.ep.receive(receiver.buffer(header_room + 8), 1);
    run_with_cancellation_pending(
        [&] { CHECK_OK(sender.ep.try_send_to(link.active.address, out)); });
    receiver.ep.receives.expect_completion(1);
}

thread_local bool is_waiter = false;
std::atomic<bool> waiter_cancelled{false};

void cancel_if_waiter() {
    if (!is_waiter) return;
    waiter_cancelled = true;
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

// Wakes a waiter on the server's receive EVD until it has run cancel_if_waiter(). The cancellation
// must take effect in its next sleep, and leave the EVD usable.
void expect_clean_cancellation(Link& link) {
    const auto wait_for_ever = [](void* evd) -> void* {
        is_waiter = true;
        DAT_EVENT event;
        DAT_COUNT more = 0;
        while (dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more) == DAT_SUCCESS) {
        }
        return nullptr;
    };
    pthread_t waiter{};
    CHECK_EQUAL(0, pthread_create(&waiter, nullptr, wait_for_ever, link.server.receives.handle));
    sleep_until(
        [&] {
            if (waiter_cancelled) return true;
            link.server.receive({});
            settle();
            link.client.perform({});
            return false;
        },
        "a call of the driver by the waiter");
    void* result = nullptr;
    CHECK_EQUAL(0, pthread_join(waiter, &result));
    CHECK(result == PTHREAD_CANCELED);
    while (link.server.receives.try_dequeue()) {
    }
    expect_message_passes(link.a, link.client, link.b, link.server);
}

DAPPLE_TEST(a_waiter_can_be_cancelled_as_it_reads_a_cq_event) {
    Link link;
    before_get_cq_event = cancel_if_waiter;
    expect_clean_cancellation(link);
}

// libibverbs arms a CQ with write(2) on kernels that cannot take the command by ioctl.
DAPPLE_TEST(a_waiter_can_be_cancelled_as_it_arms_a_cq) {
    Link link;
    driver().req_notify_cq = [](ibv_cq* cq, int solicited_only) {
        cancel_if_waiter();
        return real.req_notify_cq(cq, solicited_only);
    };
    expect_clean_cancellation(link);
}

// ---- A slow device

// `close` must end the connection of `endpoint`, on the IA that was opened last. While its queue
// pair waits for the device, that IA must still register memory.
void expect_registration_during_flush(Adapter& adapter, const Endpoint& endpoint,
                                      const std::function<void()>& close) {
    const Buffer bytes = adapter.buffer(kib);
    endpoint.receive(bytes, 1);
    slow_flush.context = last_opened;
    Thread closer(close);
    sleep_until([] { return slow_flush.begun != 0; }, "the start of the flush");
    adapter.register_memory(bytes);
    CHECK_EQUAL(0, slow_flush.destroyed.load());
    closer.join();
    endpoint.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    CHECK_EQUAL(1, slow_flush.destroyed.load());
    slow_flush.context = nullptr;
}

DAPPLE_TEST(a_slow_flush_after_the_peers_disconnect_does_not_stall_the_ia) {
    Link link;
    expect_registration_during_flush(link.b, link.server,
                                     [&] { link.client.disconnect(DAT_CLOSE_ABRUPT_FLAG); });
    link.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

DAPPLE_TEST(a_slow_flush_in_an_abrupt_disconnect_does_not_stall_the_ia) {
    Link link;
    expect_registration_during_flush(link.b, link.server, [&] {
        link.server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, link.server.state());
    });
    link.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

DAPPLE_TEST(a_slow_flush_in_ep_free_does_not_stall_the_ia) {
    Link link;
    expect_registration_during_flush(link.b, link.server,
                                     [&] { CHECK_OK(dat_ep_free(link.server.handle)); });
}

DAPPLE_TEST(a_slow_flush_of_a_datagram_endpoint_does_not_stall_the_ia) {
    Station sender({}, ia());
    Station receiver({}, ia());
    resolve(sender.ep, receiver, receiver.ep);
    expect_registration_during_flush(receiver, receiver.ep,
                                     [&] { CHECK_OK(dat_ep_free(receiver.ep.handle)); });
}

DAPPLE_TEST(an_endpoint_can_be_freed_while_its_disconnect_waits_for_a_slow_flush) {
    Link link;
    link.server.receive({}, 1);
    slow_flush.context = last_opened;
    const Thread closer([&] { link.server.disconnect(DAT_CLOSE_ABRUPT_FLAG); });
    sleep_until([] { return slow_flush.begun != 0; }, "the start of the flush");
    CHECK_OK(dat_ep_free(link.server.handle));
    link.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    link.server.receives.expect_empty();
    CHECK_EQUAL(1, slow_flush.destroyed.load());
}

// ---- Keepalive

void expect_dead_peer_noticed_behind(Op op, int flags) {
    setenv("DAPL_PEER_TIMEOUT_MS", "1000", 1);
    Adapter adapter(ia());
    const Endpoint endpoint = adapter.endpoint();
    const Buffer bytes = adapter.buffer(8);
    PlainPeer peer;
    peer.connect(adapter, endpoint);
    peer.fall_silent();
    if (op == Op::send) {
        endpoint.send(bytes, 1, flags);
    } else {
        endpoint.write(bytes, bytes, 1, flags);
    }
    endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    endpoint.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

DAPPLE_TEST(a_dead_peer_is_noticed_behind_a_write) {
    expect_dead_peer_noticed_behind(Op::write, 0);
}

DAPPLE_TEST(a_dead_peer_is_noticed_behind_a_suppressed_send) {
    expect_dead_peer_noticed_behind(Op::send, DAT_COMPLETION_SUPPRESS_FLAG);
}

DAPPLE_TEST(a_send_that_waits_for_a_receive_outlasts_the_peer_timeout) {
    setenv("DAPL_PEER_TIMEOUT_MS", "1000", 1);
    Link link;
    link.client.send({}, 1);
    settle(std::chrono::seconds(4));
    link.server.receive({}, 2);
    link.client.requests.expect_completion(1);
    link.server.receives.expect_completion(2);
    link.client.connection.expect_empty();
}

// ---- Counters

// A work request carries only the low half of its position, so every test should cross that wrap.
DAPPLE_TEST(the_positions_of_a_work_queue_wrap_within_its_first_posts) {
    const verbs::PostedRing ring(4);
    CHECK(ring.empty());
    CHECK(static_cast<uint32_t>(ring.tail() + 2) < static_cast<uint32_t>(ring.tail()));
}

}  // namespace
}  // namespace dapple::test::lab
