// Connects, accepts and their events on datagram endpoints.
#include <cstring>
#include <set>

#include "tests/datagram/station.hpp"

namespace dapple::test {
namespace {

DAPPLE_IA_TEST(a_connect_gives_one_request_and_an_address_on_each_side, has_datagrams) {
    Station a;
    Station b;
    a.ep.ask(b.listener.service, "who is there?");
    const DAT_CR_HANDLE request = b.next_request();
    CHECK_EQUAL("who is there?", request_data(request));
    b.ep.accept(request, "b");

    const Resolution passive = b.ep.expect(DAT_IB_UD_PASSIVE_REMOTE_AH);
    const Resolution active = a.ep.expect(DAT_IB_UD_REMOTE_AH);
    CHECK_EQUAL("who is there?", passive.data);
    CHECK_EQUAL("b", active.data);
    const sockaddr_storage address = b.address();
    CHECK_EQUAL(0, std::memcmp(&address, &active.address.ia_addr, sizeof(sockaddr_in)));
    expect_delivery(a, a.ep, active.address, b, b.ep);
    expect_delivery(b, b.ep, passive.address, a, a.ep);
    expect_no_events(a.ep);
    expect_no_events(b.ep);
    b.listener.requests.expect_empty();
}

DAPPLE_IA_TEST(a_receive_posted_before_any_connect_takes_the_first_datagram, has_datagrams) {
    Station a;
    Station b;
    b.ep.receive(b.buffer(100), 9);
    a.ep.send_to(resolve(a.ep, b, b.ep).active.address, a.buffer(8));
    b.ep.receives.expect_completion(9);
}

// As uDAPL's dtestx -U 4 does.
DAPPLE_IA_TEST(repeated_and_crossed_connects_are_never_merged, has_datagrams) {
    constexpr int count = 4;
    Station a;
    Station b;
    for (int i = 0; i < count; ++i) {
        a.ep.ask(b.listener.service);
        b.ep.ask(a.listener.service);
    }
    for (int i = 0; i < count; ++i) {
        a.ep.accept(a.next_request());
        b.ep.accept(b.next_request());
    }
    const auto keep_one = [&](const Station& station) {
        std::vector<Resolution> active;
        std::set<void*> handles;
        for (int i = 0; i < 2 * count; ++i) {
            const Resolution got(
                station.ep.connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED));
            handles.insert(got.address.ah);
            if (got.type == DAT_IB_UD_REMOTE_AH) active.push_back(got);
            if (got.type != DAT_IB_UD_REMOTE_AH || active.size() > 1) station.ep.release(got);
        }
        CHECK_EQUAL(count, active.size());
        CHECK_EQUAL(2 * count, handles.size());
        CHECK_OK(dat_ib_ud_cm_free(station.ep.handle, active[0].context));
        return active[0].address;
    };
    const DAT_IB_ADDR_HANDLE to_b = keep_one(a);
    const DAT_IB_ADDR_HANDLE to_a = keep_one(b);
    expect_delivery(a, a.ep, to_b, b, b.ep);
    expect_delivery(b, b.ep, to_a, a, a.ep);
    for (const Station* station : {&a, &b}) {
        expect_no_events(station->ep);
        station->listener.requests.expect_empty();
    }
}

DAPPLE_IA_TEST(each_outcome_comes_to_its_own_endpoint_with_its_own_data, has_datagrams) {
    constexpr size_t count = 3;
    Station a;
    Station b;
    std::vector<DatagramEndpoint> askers;
    std::vector<DatagramEndpoint> answerers;
    for (size_t i = 0; i < count; ++i) {
        askers.push_back(a.datagram_endpoint());
        answerers.push_back(b.datagram_endpoint());
        askers[i].ask(b.listener.service, text(i));
    }
    std::array<DAT_CR_HANDLE, count> requests{};
    for (size_t i = 0; i < count; ++i) {
        const DAT_CR_HANDLE request = b.next_request();
        requests.at(std::stoul(request_data(request))) = request;
    }
    for (size_t i = count; i-- != 0;) answerers[i].accept(requests[i], text("answer ", i));
    for (size_t i = 0; i < count; ++i) {
        const Resolution active = askers[i].expect(DAT_IB_UD_REMOTE_AH);
        const Resolution passive = answerers[i].expect(DAT_IB_UD_PASSIVE_REMOTE_AH);
        CHECK_EQUAL(text("answer ", i), active.data);
        expect_delivery(a, askers[i], active.address, b, answerers[i]);
        expect_delivery(b, answerers[i], passive.address, a, askers[i]);
    }
}

DAPPLE_IA_TEST(a_handle_lives_until_its_own_free_and_no_longer, has_datagrams) {
    Station a;
    Station b;
    const Resolved first = resolve(a.ep, b, b.ep);
    Resolved second = resolve(a.ep, b, b.ep);
    a.ep.release(second.active);
    b.ep.release(first.passive);
    b.ep.release(second.passive);
    CHECK_OK(dat_ib_ud_cm_free(a.ep.handle, first.active.context));
    b.listener.close();
    expect_delivery(a, a.ep, first.active.address, b, b.ep);

    const Buffer out = a.buffer(8);
    CHECK_RETURNS(DAT_INVALID_PARAMETER, a.ep.try_send_to(second.active.address, out));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, b.ep.try_send_to(first.active.address, b.buffer(8)));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_ib_ud_ah_free(a.ep.handle, &second.active.address));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_ib_ud_ah_free(a.ep.handle, nullptr));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_ib_ud_cm_free(a.ep.handle, second.active.context));
}

DAPPLE_IA_TEST(a_send_outlives_the_handle_that_it_was_posted_to, has_datagrams) {
    Station a;
    Station b;
    const Resolution active = resolve(a.ep, b, b.ep).active;
    b.ep.receive(b.buffer(600), 1);
    CHECK_OK(a.ep.try_send_to(active.address, a.buffer(500), 2));
    a.ep.release(active);
    a.ep.requests.expect_completion(2);
    b.ep.receives.expect_completion(1);
}

DAPPLE_IA_TEST(a_rejection_brings_its_data_and_leaves_the_endpoint_usable, has_datagrams) {
    Station a;
    Station b;
    a.ep.ask(b.listener.service);
    std::string reason = "not now";
    CHECK_OK(dat_cr_reject(b.next_request(), static_cast<DAT_COUNT>(reason.size()), reason.data()));
    const Resolution rejection = a.ep.expect(DAT_IB_UD_CONNECT_REJECT);
    CHECK_EQUAL(reason, rejection.data);
    CHECK_OK(dat_ib_ud_cm_free(a.ep.handle, rejection.context));
    expect_delivery(a, a.ep, resolve(a.ep, b, b.ep).active.address, b, b.ep);
}

DAPPLE_IA_TEST(no_listener_is_an_error_event, has_datagrams) {
    Station a;
    const Qualifier unused;
    a.ep.ask({a.address(), unused.value()});
    CHECK_OK(dat_ib_ud_cm_free(a.ep.handle, a.ep.expect(DAT_IB_UD_CONNECT_ERROR).context));
    CHECK_EQUAL(1, counter(a.ep.handle, "connects_refused"));
}

DAPPLE_IA_TEST(a_listener_may_come_a_moment_late, has_datagrams) {
    set_setting("DAPL_CONNECT_GRACE_MS", "60000");
    Station a;
    Station b;
    b.listener.close();
    a.ep.ask(b.listener.service);
    settle();
    CHECK_OK(dat_psp_create(b.ia, b.listener.service.qualifier, b.listener.requests.handle,
                            DAT_PSP_CONSUMER_FLAG, &b.listener.handle));
    b.ep.accept(b.next_request());
    a.ep.expect(DAT_IB_UD_REMOTE_AH);
}

DAPPLE_IA_TEST(an_undecided_connect_times_out_once, has_datagrams) {
    Station a;
    Station b;
    CHECK_OK(a.ep.try_ask(b.listener.service, {}, 200'000));
    a.ep.expect(DAT_IB_UD_CONNECT_ERROR);
    CHECK_EQUAL(1, counter(a.ep.handle, "connects_timed_out"));
    // On a loaded machine, the time may have run out before the request left.
    if (const auto event = b.listener.requests.try_dequeue()) {
        b.ep.accept(event->event_data.cr_arrival_event_data.cr_handle);
        b.ep.connection.next();
    }
    settle();
    expect_no_events(a.ep);
}

DAPPLE_IA_TEST(freeing_an_endpoint_ends_its_connects_and_tells_the_peer, has_datagrams) {
    Station a;
    Station b;
    a.ep.ask(b.listener.service);
    const DAT_CR_HANDLE request = b.next_request();
    CHECK_OK(dat_ep_free(a.ep.handle));
    // What stays is a record of the peer itself.
    if (b.is_soft()) sleep_until([&] { return b.records() == 1; }, "the release");
    b.ep.accept(request);
    // rdma_cm's address resolution has no message that could tell the peer.
    const bool is_told = b.attribute("DAT_IB_PROVIDER_NAME") != "CMA";
    b.ep.expect(is_told ? DAT_IB_UD_CONNECT_ERROR : DAT_IB_UD_PASSIVE_REMOTE_AH);
    settle();
    a.ep.connection.expect_empty();
}

DAPPLE_IA_TEST(a_request_that_can_no_longer_be_decided_is_refused, has_datagrams) {
    Station a;
    Station b;
    a.ep.ask(b.listener.service);
    b.await_count("address_requests_received", 1);
    b.listener.close();
    CHECK_OK(dat_evd_free(b.listener.requests.handle));
    a.ep.expect(DAT_IB_UD_CONNECT_ERROR);

    Station c;
    a.ep.ask(c.listener.service);
    c.next_request();
    c.close();
    a.ep.expect(DAT_IB_UD_CONNECT_ERROR);
}

DAPPLE_IA_TEST(one_service_point_takes_both_kinds_and_keeps_them_apart, has_datagrams) {
    Station a;
    Station b;
    const Endpoint client = a.endpoint();
    const Endpoint server = b.endpoint();
    start_connect(client, b.listener.service);
    const DAT_CR_HANDLE connection = b.listener.next_request();
    a.ep.ask(b.listener.service);
    const DAT_CR_HANDLE address = b.next_request();

    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_cr_accept(connection, b.ep.handle, 0, nullptr));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_cr_accept(address, server.handle, 0, nullptr));
    CHECK_OK(dat_cr_accept(connection, server.handle, 0, nullptr));
    b.ep.accept(address);
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    a.ep.expect(DAT_IB_UD_REMOTE_AH);
}

DAPPLE_IA_TEST(a_request_can_be_handed_off, has_datagrams) {
    Station a;
    Station b;
    const Listener other(b);
    a.ep.ask(b.listener.service, "data");
    CHECK_OK(dat_cr_handoff(b.next_request(), other.service.qualifier));
    const DAT_EVENT event = other.requests.expect(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    b.ep.accept(event.event_data.cr_arrival_event_data.cr_handle);
    a.ep.expect(DAT_IB_UD_REMOTE_AH);
}

DAPPLE_IA_TEST(private_data_goes_up_to_its_limit_each_way, has_datagrams) {
    Station a;
    Station b;
    std::string question(a.provider.max_private_data_size, 'q');
    const bool is_cma = a.attribute("DAT_IB_PROVIDER_NAME") == "CMA";
    std::string answer(is_cma ? 100 : a.is_soft() ? 248 : 68, 'a');
    CHECK_RETURNS(DAT_INVALID_PARAMETER, a.ep.try_ask(b.listener.service, question + "!"));
    a.ep.ask(b.listener.service, question);
    const DAT_CR_HANDLE request = b.next_request();
    CHECK_EQUAL(question, request_data(request));
    const auto too_much = static_cast<DAT_COUNT>(answer.size() + 1);
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_cr_reject(request, too_much, answer.data()));
    CHECK_RETURNS(DAT_INVALID_PARAMETER,
                  dat_cr_accept(request, b.ep.handle, too_much, answer.data()));
    b.ep.accept(request, answer);
    CHECK_EQUAL(answer, a.ep.expect(DAT_IB_UD_REMOTE_AH).data);
}

DAPPLE_IA_TEST(a_consumer_may_gather_more_requests_than_the_window_before_it_decides,
               has_datagrams) {
    constexpr size_t count = 100;
    Station a;
    Station b;
    std::vector<DAT_CR_HANDLE> requests;
    for (size_t i = 0; i < count; ++i) a.ep.ask(b.listener.service);
    while (requests.size() < count) requests.push_back(b.next_request());
    for (const DAT_CR_HANDLE request : requests) b.ep.accept(request);
    for (size_t i = 0; i < count; ++i) a.ep.expect(DAT_IB_UD_REMOTE_AH);
    b.listener.requests.expect_empty();
}

}  // namespace
}  // namespace dapple::test
