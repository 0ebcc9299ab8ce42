// Guarantee 5, for connections: every attempt ends in exactly one outcome.
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// A client with receives posted, whose request is on its way to a listener.
struct Attempt {
    explicit Attempt(DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE) {
        for (size_t i = 0; i < 3; ++i) client.receive({}, i);
        start_connect(client, listener.service, timeout);
    }

    void expect_only(DAT_EVENT_NUMBER outcome, Where where = {}) const {
        const DAT_EVENT event = client.connection.expect(outcome, where);
        CHECK_EQUAL(client.handle, event.event_data.connect_event_data.ep_handle);
        CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, client.state());
        expect_flushes(client.receives, 3, where);
        settle();
        expect_no_events(client, where);
    }

    Adapter a;
    Adapter b;
    Listener listener{b};
    Endpoint client = a.endpoint();
};

// The requester has given up, or is about to. The accept fails, or ends in one terminal event.
void accept_in_vain(DAT_CR_HANDLE request, const Endpoint& server) {
    if (dat_cr_accept(request, server.handle, 0, nullptr) != DAT_SUCCESS) return;
    if (server.connection.next().event_number == DAT_CONNECTION_EVENT_ESTABLISHED) {
        server.connection.expect_end();
    }
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, server.state());
}

}  // namespace

DAPPLE_IA_TEST(accepted) {
    const Attempt attempt;
    const Endpoint server = attempt.b.endpoint();
    attempt.listener.accept(server);
    attempt.client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    settle();
    for (const Endpoint& each : {attempt.client, server}) {
        CHECK_EQUAL(DAT_EP_STATE_CONNECTED, each.state());
        expect_no_events(each);
    }
    attempt.listener.requests.expect_empty();
}

DAPPLE_IA_TEST(rejected) {
    const Attempt attempt;
    CHECK_OK(dat_cr_reject(attempt.listener.next_request(), 0, nullptr));
    attempt.expect_only(DAT_CONNECTION_EVENT_PEER_REJECTED);
}

DAPPLE_IA_TEST(nobody_listens) {
    const Adapter adapter;
    const Qualifier unused;
    const Endpoint client = adapter.endpoint();
    client.receive({});
    start_connect(client, {adapter.address(), unused.value()});
    client.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    expect_flushes(client.receives, 1);
    settle();
    expect_no_events(client);
}

// This does not apply to verbs: a device refuses at once.
DAPPLE_IA_TEST(the_listener_appears_a_moment_late, on_soft) {
    set_setting("DAPL_CONNECT_GRACE_MS", "600000");
    const Adapter a;
    const Adapter b;
    const Qualifier qualifier;
    const Endpoint client = a.endpoint();
    start_connect(client, {b.address(), qualifier.value()});
    settle();
    const Evd requests = b.evd(DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create(b.ia, qualifier.value(), requests.handle, DAT_PSP_CONSUMER_FLAG, &psp));
    const DAT_EVENT request = requests.expect(DAT_CONNECTION_REQUEST_EVENT);
    CHECK_OK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, b.endpoint().handle,
                           0, nullptr));
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

DAPPLE_IA_TEST(timed_out_and_then_accepted) {
    const Attempt attempt(100'000);
    attempt.expect_only(DAT_CONNECTION_EVENT_TIMED_OUT);
    // On a busy machine the time may run out before the request has even left.
    if (const auto event = attempt.listener.requests.try_dequeue()) {
        accept_in_vain(event->event_data.cr_arrival_event_data.cr_handle, attempt.b.endpoint());
    }
    expect_no_events(attempt.client);
}

DAPPLE_IA_TEST(abandoned_and_then_accepted) {
    const Attempt attempt;
    const DAT_CR_HANDLE request = attempt.listener.next_request();
    attempt.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    accept_in_vain(request, attempt.b.endpoint());
    attempt.expect_only(DAT_CONNECTION_EVENT_DISCONNECTED);
}

DAPPLE_IA_TEST(the_listening_ia_closes_without_deciding) {
    Attempt attempt;
    attempt.listener.next_request();
    attempt.b.close();
    attempt.expect_only(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

DAPPLE_IA_TEST(abandoned_while_being_accepted) {
    const Adapter a;
    const Adapter b;
    const Listener listener(b);
    Random random(5);
    for (size_t round = 0; round < rounds(100); ++round) {
        const Endpoint client = a.endpoint({.depth = 1});
        const Endpoint server = b.endpoint({.depth = 1});
        start_connect(client, listener.service);
        const DAT_CR_HANDLE request = listener.next_request();
        Thread acceptor([&] { accept_in_vain(request, server); });
        busy_wait(std::chrono::microseconds(random.any_scale(10)));
        client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        DAT_EVENT event = client.connection.next();
        if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED)
            event = client.connection.next();
        CHECK_EQUAL(DAT_CONNECTION_EVENT_DISCONNECTED, event.event_number);
        acceptor.join();
        expect_no_events(client);
        expect_no_events(server);
    }
}

DAPPLE_IA_TEST(a_crowd_at_a_listener_with_room_for_one) {
    const size_t count = rounds(200);
    const Adapter a;
    const Adapter b;
    const Listener listener(b, 1);
    const auto with_short_evds = [](const Adapter& adapter) {
        const Evd transfers = adapter.evd(DAT_EVD_DTO_FLAG, 1);
        return EndpointOptions{.depth = 1,
                               .receives = transfers,
                               .requests = transfers,
                               .connection = adapter.evd(DAT_EVD_CONNECTION_FLAG, 1)};
    };
    const EndpointOptions clients = with_short_evds(a);
    const EndpointOptions servers = with_short_evds(b);
    for (size_t i = 0; i < count; ++i) start_connect(a.endpoint(clients), listener.service);
    settle();
    for (size_t i = 0; i < count; ++i) {
        const DAT_CR_HANDLE request = listener.next_request();
        if (i % 2 == 0) {
            CHECK_OK(dat_cr_accept(request, b.endpoint(servers).handle, 0, nullptr));
        } else {
            CHECK_OK(dat_cr_reject(request, 0, nullptr));
        }
    }
    size_t established = 0;
    for (size_t i = 0; i < count; ++i) {
        const DAT_EVENT_NUMBER outcome = clients.connection.next().event_number;
        if (outcome == DAT_CONNECTION_EVENT_PEER_REJECTED) continue;
        CHECK_EQUAL(DAT_CONNECTION_EVENT_ESTABLISHED, outcome);
        servers.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        ++established;
    }
    CHECK_EQUAL(count / 2, established);
    for (const Evd& evd : {clients.connection, servers.connection, listener.requests, b.async}) {
        evd.expect_empty();
    }
}

}  // namespace dapple::test
