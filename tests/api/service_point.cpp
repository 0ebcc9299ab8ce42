// Public, reserved and common service points.
#include <netinet/in.h>

#include <cstring>
#include <set>

#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// Two IAs, and all that the far one needs in order to listen.
struct Site {
    Service service() const { return {far.address(), qualifier.value()}; }
    DAT_RETURN listen(DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG) {
        return dat_psp_create(far.ia, qualifier.value(), requests.handle, flags, &point);
    }
    DAT_RETURN reserve(DAT_EP_HANDLE ep) {
        return dat_rsp_create(far.ia, qualifier.value(), ep, requests.handle, &point);
    }
    DAT_CR_HANDLE knock() const {
        start_connect(client, service());
        return next_arrival(requests).cr_handle;
    }
    void expect_refusal() const {
        const Endpoint late = near.endpoint();
        start_connect(late, service());
        late.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    }

    // Gives a zone and EVDs to the endpoint that came with `request`, and accepts with it.
    void accept_with_providers_endpoint(DAT_CR_HANDLE request) {
        const Endpoint made{query_request(request).local_ep_handle, server.receives,
                            server.requests, server.connection};
        DAT_EP_PARAM wanted = query(made);
        CHECK_EQUAL(DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING, wanted.ep_state);
        CHECK(wanted.pz_handle == DAT_HANDLE_NULL && wanted.connect_evd_handle == DAT_HANDLE_NULL);
        CHECK_RETURNS(DAT_INVALID_STATE, dat_ep_free(made.handle));
        CHECK_RETURNS(DAT_INVALID_STATE, dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr));

        wanted.pz_handle = far.pz;
        wanted.recv_evd_handle = made.receives.handle;
        wanted.request_evd_handle = made.requests.handle;
        wanted.connect_evd_handle = made.connection.handle;
        CHECK_OK(dat_ep_modify(made.handle,
                               DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                                   DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                                   DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                               &wanted));
        CHECK_OK(dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr));
        expect_established(client, made);
        expect_message_passes(near, client, far, made);
        expect_message_passes(far, made, near, client);
        CHECK_OK(dat_ep_free(made.handle));
    }

    Adapter near;
    Adapter far;
    Endpoint client = near.endpoint();
    Endpoint server = far.endpoint();
    Evd requests = far.evd(DAT_EVD_CR_FLAG);
    Qualifier qualifier;
    DAT_HANDLE point = DAT_HANDLE_NULL;
};

}  // namespace

DAPPLE_IA_TEST(a_psp_names_itself_in_queries_and_requests) {
    Site site;
    CHECK_OK(site.listen());
    DAT_PSP_PARAM found{};
    CHECK_OK(dat_psp_query(site.point, DAT_PSP_FIELD_ALL, &found));
    CHECK_EQUAL(site.qualifier.value(), found.conn_qual);
    CHECK_EQUAL(site.requests.handle, found.evd_handle);
    CHECK_EQUAL(DAT_PSP_CONSUMER_FLAG, found.psp_flags);

    start_connect(site.client, site.service());
    const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_arrival(site.requests);
    CHECK_EQUAL(site.point, arrival.sp_handle.psp_handle);
    CHECK_EQUAL(site.qualifier.value(), arrival.conn_qual);
    CHECK_EQUAL(DAT_FALSE, arrival.truncate_flag);
    CHECK_EQUAL(0, std::memcmp(arrival.local_ia_address_ptr, site.far.limits.ia_address_ptr,
                               sizeof(sockaddr_in)));
    CHECK(query_request(arrival.cr_handle).local_ep_handle == DAT_HANDLE_NULL);
}

DAPPLE_IA_TEST(psp_create_checks_its_arguments) {
    Site site;
    const DAT_IA_HANDLE ia = site.far.ia;
    DAT_CONN_QUAL qualifier = site.qualifier.value();
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, site.far.pz, site.server.receives.handle,
                             site.near.evd(DAT_EVD_CR_FLAG).handle}) {
        constexpr DAT_RETURN refused = error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
        CHECK_CODE(refused, dat_psp_create(ia, qualifier, wrong, {}, &site.point));
        CHECK_CODE(refused, dat_psp_create_any(ia, &qualifier, wrong, {}, &site.point));
    }
    CHECK_CODE(bad_argument(4), site.listen(static_cast<DAT_PSP_FLAGS>(2)));
    CHECK_CODE(bad_argument(5), dat_psp_create(ia, qualifier, site.requests.handle, {}, nullptr));
    CHECK_CODE(bad_argument(2),
               dat_psp_create_any(ia, nullptr, site.requests.handle, {}, &site.point));
    CHECK_OK(dat_evd_free(site.requests.handle));
}

DAPPLE_IA_TEST(freeing_a_psp_leaves_its_requests_and_connections_alone) {
    Site site;
    CHECK_OK(site.listen());
    CHECK_OK(dat_cr_accept(site.knock(), site.server.handle, 0, nullptr));
    expect_established(site.client, site.server);
    const Endpoint second_client = site.near.endpoint();
    start_connect(second_client, site.service());
    await_queued(site.requests, 1);

    CHECK_OK(dat_psp_free(site.point));
    site.expect_refusal();
    const Endpoint second_server = site.far.endpoint();
    CHECK_OK(
        dat_cr_accept(next_arrival(site.requests).cr_handle, second_server.handle, 0, nullptr));
    expect_established(second_client, second_server);
    expect_message_passes(site.near, site.client, site.far, site.server);
}

DAPPLE_IA_TEST(create_any_picks_qualifiers_that_differ_and_work) {
    Site site;
    std::set<DAT_CONN_QUAL> picked;
    DAT_CONN_QUAL last = 0;
    for (const DAT_IA_HANDLE ia : {site.near.ia, site.near.ia, site.far.ia, site.far.ia}) {
        const Evd evd = ia == site.far.ia ? site.requests : site.near.evd(DAT_EVD_CR_FLAG);
        CHECK_OK(dat_psp_create_any(ia, &last, evd.handle, DAT_PSP_CONSUMER_FLAG, &site.point));
        CHECK(picked.insert(last).second);
    }
    start_connect(site.client, {site.far.address(), last});
    CHECK_EQUAL(last, next_arrival(site.requests).conn_qual);
}

DAPPLE_IA_TEST(a_psp_makes_the_endpoint_if_asked) {
    Site site;
    CHECK_EQUAL(DAT_PSP_CREATES_EP_IFASKED, site.far.provider.ep_creator);
    CHECK_OK(site.listen(DAT_PSP_PROVIDER_FLAG));
    const DAT_CR_HANDLE request = site.knock();
    CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP),
               dat_cr_accept(request, site.server.handle, 0, nullptr));
    site.accept_with_providers_endpoint(request);
}

DAPPLE_IA_TEST(rejecting_destroys_the_providers_endpoint) {
    Site site;
    CHECK_OK(site.listen(DAT_PSP_PROVIDER_FLAG));
    const DAT_CR_HANDLE request = site.knock();
    DAT_EP_PARAM wanted{};
    wanted.pz_handle = make_pz(site.far);
    CHECK_OK(
        dat_ep_modify(query_request(request).local_ep_handle, DAT_EP_FIELD_PZ_HANDLE, &wanted));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_pz_free(wanted.pz_handle));
    CHECK_OK(dat_cr_reject(request, 0, nullptr));
    site.client.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    CHECK_OK(dat_pz_free(wanted.pz_handle));
}

DAPPLE_IA_TEST(an_rsp_connects_its_endpoint_once) {
    Site site;
    CHECK_OK(site.reserve(site.server.handle));
    CHECK_EQUAL(DAT_EP_STATE_RESERVED, site.server.state());
    CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_RESERVED),
               dat_ep_free(site.server.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, try_connect(site.server, site.service()));
    DAT_RSP_PARAM found{};
    CHECK_OK(dat_rsp_query(site.point, DAT_RSP_FIELD_ALL, &found));
    CHECK_EQUAL(site.qualifier.value(), found.conn_qual);
    CHECK_EQUAL(site.requests.handle, found.evd_handle);
    CHECK_EQUAL(site.server.handle, found.ep_handle);

    const DAT_CR_HANDLE request = site.knock();
    CHECK_EQUAL(site.server.handle, query_request(request).local_ep_handle);
    CHECK_EQUAL(DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, site.server.state());
    CHECK_RETURNS(DAT_INVALID_STATE, dat_ep_free(site.server.handle));
    CHECK_OK(dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr));
    expect_established(site.client, site.server);

    site.expect_refusal();
    site.requests.expect_empty();
    CHECK_OK(dat_rsp_free(site.point));
    expect_message_passes(site.near, site.client, site.far, site.server);
}

DAPPLE_IA_TEST(an_rsp_gives_its_endpoint_back_when_freed_or_rejected) {
    Site site;
    CHECK_OK(site.reserve(site.server.handle));
    CHECK_OK(dat_rsp_free(site.point));
    CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, site.server.state());

    CHECK_OK(site.reserve(site.server.handle));
    const DAT_CR_HANDLE request = site.knock();
    CHECK_OK(dat_rsp_free(site.point));
    CHECK_EQUAL(DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, site.server.state());
    CHECK_OK(dat_cr_reject(request, 0, nullptr));
    CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, site.server.state());
    CHECK_OK(dat_ep_free(site.server.handle));
}

DAPPLE_IA_TEST(an_rsp_without_an_endpoint_makes_one) {
    Site site;
    CHECK_OK(site.reserve(DAT_HANDLE_NULL));
    site.accept_with_providers_endpoint(site.knock());
    CHECK_OK(dat_rsp_free(site.point));
}

DAPPLE_IA_TEST(rsp_create_checks_its_arguments) {
    Site site;
    CHECK_RETURNS(DAT_INVALID_HANDLE, site.reserve(site.far.pz));
    CHECK_RETURNS(DAT_INVALID_HANDLE, site.reserve(site.client.handle));
    CHECK_RETURNS(DAT_INVALID_HANDLE,
                  dat_rsp_create(site.far.ia, site.qualifier.value(), site.server.handle,
                                 site.server.receives.handle, &site.point));
    CHECK_CODE(bad_argument(5), dat_rsp_create(site.far.ia, site.qualifier.value(),
                                               site.server.handle, site.requests.handle, nullptr));
    CHECK_OK(site.listen());
    CHECK_RETURNS(DAT_CONN_QUAL_IN_USE, site.reserve(site.server.handle));
    CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, site.server.state());

    CHECK_OK(dat_psp_free(site.point));
    connect(site.client, site.far, site.server);
    CHECK_RETURNS(DAT_INVALID_STATE, site.reserve(site.server.handle));
}

DAPPLE_IA_TEST(a_csp_is_reached_by_a_socket_address) {
    Site site;
    sockaddr_storage address = with_port(site.far.address(), site.qualifier.value());
    DAT_COMM comm{address.ss_family, SOCK_STREAM, IPPROTO_TCP};
    CHECK_OK(
        dat_csp_create(site.far.ia, &comm, as_address(address), site.requests.handle, &site.point));
    DAT_CSP_PARAM found{};
    CHECK_OK(dat_csp_query(site.point, DAT_CSP_FIELD_ALL, &found));
    CHECK_EQUAL(0, std::memcmp(found.comm, &comm, sizeof comm));
    CHECK_EQUAL(0, std::memcmp(found.address_ptr, &address, sizeof(sockaddr_in)));
    CHECK_EQUAL(site.requests.handle, found.evd_handle);

    char greeting[] = "hello";
    CHECK_OK(dat_ep_common_connect(site.client.handle, as_address(address), DAT_TIMEOUT_INFINITE, 5,
                                   greeting));
    const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_arrival(site.requests);
    CHECK_EQUAL(site.point, arrival.sp_handle.csp_handle);
    const DAT_CR_PARAM request = query_request(arrival.cr_handle);
    expect_private_data(site.far, "hello", request.private_data, request.private_data_size);
    CHECK_OK(dat_cr_accept(arrival.cr_handle, site.server.handle, 0, nullptr));
    expect_established(site.client, site.server);

    CHECK_RETURNS(DAT_INVALID_STATE, dat_ep_common_connect(site.client.handle, as_address(address),
                                                           DAT_TIMEOUT_INFINITE, 0, nullptr));
    CHECK_OK(dat_csp_free(site.point));
    site.expect_refusal();
    expect_message_passes(site.near, site.client, site.far, site.server);
}

DAPPLE_IA_TEST(csp_create_checks_its_arguments) {
    Site site;
    sockaddr_storage address = with_port(site.far.address(), site.qualifier.value());
    DAT_COMM stream{address.ss_family, SOCK_STREAM, 0};
    DAT_COMM datagram{address.ss_family, SOCK_DGRAM, 0};
    const auto create = [&](DAT_COMM* comm, DAT_IA_ADDRESS_PTR at) {
        return dat_csp_create(site.far.ia, comm, at, site.requests.handle, &site.point);
    };
    CHECK_CODE(bad_argument(2), create(nullptr, as_address(address)));
    CHECK_CODE(bad_argument(3), create(&stream, nullptr));
    CHECK_RETURNS(DAT_COMM_NOT_SUPPORTED, create(&datagram, as_address(address)));
    sockaddr_storage foreign = address;
    reinterpret_cast<sockaddr_in6*>(&foreign)->sin6_addr.s6_addr[15] ^= 1;  // for a ucm address
    reinterpret_cast<sockaddr_in*>(&foreign)->sin_addr.s_addr = htonl(0xcb00'7107);  // 203.0.113.7
    CHECK_RETURNS(DAT_INVALID_ADDRESS, create(&stream, as_address(foreign)));
    CHECK_OK(site.listen());
    CHECK_RETURNS(DAT_PORT_IN_USE, create(&stream, as_address(address)));
    CHECK_CODE(bad_argument(2), dat_ep_common_connect(site.client.handle, nullptr,
                                                      DAT_TIMEOUT_INFINITE, 0, nullptr));
}

}  // namespace dapple::test
