// What real DAT programs rely on when they find an IA, connect and clean up. Each test names them.
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "tests/api/fixtures.hpp"

namespace dapple::test {

// Open MPI, MVAPICH2, pscom, Photon
DAPPLE_IA_TEST(sixteen_raw_bytes_of_address_work_in_another_process, has_ip_address) {
    using RawAddress = std::array<char, 16>;
    Peer server([](Channel& client) {
        const Adapter adapter;
        const Listener listener(adapter);
        RawAddress raw;
        std::memcpy(raw.data(), adapter.limits.ia_address_ptr, raw.size());
        client.put(raw);
        client.put(listener.qualifier.value());
        listener.accept(adapter.endpoint());
        client.meet();
    });
    Adapter adapter;
    const Endpoint endpoint = adapter.endpoint();
    // At the very end of a mapping, so that reading a seventeenth byte would fault.
    const auto page = static_cast<size_t>(getpagesize());
    uint8_t* address = adapter.buffer(page).data + page - sizeof(RawAddress);
    std::memcpy(address, server.get<RawAddress>().data(), sizeof(RawAddress));
    CHECK_OK(dat_ep_connect(endpoint.handle, reinterpret_cast<DAT_IA_ADDRESS_PTR>(address),
                            server.get<DAT_CONN_QUAL>(), DAT_TIMEOUT_INFINITE, 0, nullptr, {}, {}));
    endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    server.meet();
}

// Open MPI
DAPPLE_IA_TEST(the_address_is_ipv4_of_a_local_interface_and_its_port_is_ignored, has_ip_address) {
    const Adapter adapter;
    CHECK_EQUAL(AF_INET, adapter.limits.ia_address_ptr->sa_family);
    const auto host = [](const sockaddr* address) {
        return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
    };
    ifaddrs* interfaces = nullptr;
    CHECK_EQUAL(0, getifaddrs(&interfaces));
    bool is_local = false;
    for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
        is_local |= each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
                    host(each->ifa_addr) == host(adapter.limits.ia_address_ptr);
    }
    freeifaddrs(interfaces);
    CHECK(is_local);

    Listener listener(adapter);
    const Qualifier unused;
    listener.service.address = with_port(listener.service.address, unused.value());
    connect(adapter.endpoint(), listener, adapter.endpoint());
}

// NetPIPE
DAPPLE_IA_TEST(an_address_from_the_resolver_works, has_ip_address) {
    const Adapter adapter;
    Listener listener(adapter);
    char name[NI_MAXHOST];
    CHECK_EQUAL(0, getnameinfo(adapter.limits.ia_address_ptr, sizeof(sockaddr_in), name,
                               sizeof name, nullptr, 0, NI_NUMERICHOST));
    addrinfo hints{};
    hints.ai_family = AF_INET;
    addrinfo* found = nullptr;
    CHECK_EQUAL(0, getaddrinfo(adapter.is_soft() ? "localhost" : name, nullptr, &hints, &found));
    listener.service.address = {};
    std::memcpy(&listener.service.address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    connect(adapter.endpoint(), listener, adapter.endpoint());
}

// pscom, MVAPICH2, Photon
DAPPLE_IA_TEST(a_qualifier_need_not_be_a_port) {
    const Adapter adapter;
    const Evd requests = adapter.evd(DAT_EVD_CR_FLAG);
    const auto pid = static_cast<DAT_CONN_QUAL>(getpid());
    const DAT_CONN_QUAL in_a_container = adapter.is_soft() || geteuid() == 0 ? 7 : pid;
    for (DAT_CONN_QUAL qualifier : {in_a_container, pid, 1024 + pid, 4'000'000 + pid,
                                    (DAT_CONN_QUAL{1} << 35) + pid, UINT64_MAX - 1000 - pid}) {
        DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
        DAT_RETURN code = DAT_SUCCESS;
        for (int tries = 0; tries < 1000; ++tries, ++qualifier) {
            code = dat_psp_create(adapter.ia, qualifier, requests.handle, {}, &psp);
            if (DAT_GET_TYPE(code) != DAT_CONN_QUAL_IN_USE) break;
        }
        const Context context("qualifier ", qualifier);
        CHECK_OK(code);
        const Endpoint client = adapter.endpoint();
        const Endpoint server = adapter.endpoint();
        start_connect(client, {adapter.address(), qualifier});
        const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_arrival(requests);
        CHECK_EQUAL(qualifier, arrival.conn_qual);
        CHECK_OK(dat_cr_accept(arrival.cr_handle, server.handle, 0, nullptr));
        expect_established(client, server);
    }
}

// pscom compares the whole code; Open MPI passes the qualifier through htons().
DAPPLE_IA_TEST(a_taken_qualifier_says_so_and_a_picked_one_fits_a_port) {
    const Adapter first;
    const Adapter second;
    const Evd requests = first.evd(DAT_EVD_CR_FLAG);
    DAT_CONN_QUAL picked = 0;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create_any(first.ia, &picked, requests.handle, {}, &psp));
    CHECK(picked >= 1024 && picked <= UINT16_MAX);
    CHECK_CODE(bare(DAT_CONN_QUAL_IN_USE),
               dat_psp_create(first.ia, picked, requests.handle, {}, &psp));
    // As in uDAPL, a qualifier of ucm belongs to its IA and not to the host.
    CHECK_CODE(has_ip_address() ? bare(DAT_CONN_QUAL_IN_USE) : DAT_RETURN{DAT_SUCCESS},
               dat_psp_create(second.ia, picked, second.evd(DAT_EVD_CR_FLAG).handle, {}, &psp));
}

// MVAPICH2 tells the two sides apart by this.
DAPPLE_IA_TEST(only_the_connecting_side_is_established_with_private_data) {
    const Adapter adapter;
    const Listener listener(adapter);
    const Endpoint client = adapter.endpoint();
    const Endpoint server = adapter.endpoint();
    char answer[] = "answer";
    CHECK_OK(try_connect(client, listener.service, "question"));
    CHECK_OK(dat_cr_accept(listener.next_request(), server.handle, 6, answer));
    const auto established = [](const Endpoint& end) {
        return end.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)
            .event_data.connect_event_data;
    };
    CHECK_EQUAL(0, established(server).private_data_size);
    const DAT_CONNECTION_EVENT_DATA active = established(client);
    expect_private_data(adapter, "answer", active.private_data, active.private_data_size);
}

// HTX; dtest also changes the data in place.
DAPPLE_IA_TEST(private_data_from_a_query_with_the_wrong_mask_goes_straight_to_accept) {
    const Adapter adapter;
    const Listener listener(adapter);
    const Endpoint client = adapter.endpoint();
    CHECK_OK(try_connect(client, listener.service, "echo"));
    const DAT_CR_HANDLE request = listener.next_request();
    DAT_CR_PARAM found{};
    CHECK_OK(dat_cr_query(request, static_cast<DAT_CR_PARAM_MASK>(DAT_CSP_FIELD_ALL), &found));
    *static_cast<char*>(found.private_data) = 'E';
    CHECK_OK(dat_cr_accept(request, adapter.endpoint().handle, found.private_data_size,
                           found.private_data));
    const auto answer =
        client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data;
    expect_private_data(adapter, "Echo", answer.private_data, answer.private_data_size);
}

// MVAPICH2
DAPPLE_IA_TEST(an_accept_on_a_busy_endpoint_is_retried_after_another_threads_reset) {
    Pair pair;
    DAT_EP_PARAM found{};
    CHECK_OK(dat_ep_query(pair.server.handle, 0xFFFF, &found));
    CHECK_EQUAL(DAT_EP_STATE_CONNECTED, found.ep_state);
    const Listener listener(pair.b);
    const Endpoint next_client = pair.a.endpoint();
    start_connect(next_client, listener.service);
    const DAT_CR_HANDLE request = listener.next_request();
    CHECK_RETURNS(DAT_INVALID_STATE, dat_cr_accept(request, pair.server.handle, 0, nullptr));

    Thread resetter([&] {
        hang_up(pair.server, pair.client);
        CHECK_OK(dat_ep_reset(pair.server.handle));
    });
    sleep_until(
        [&] {
            const DAT_RETURN code = dat_cr_accept(request, pair.server.handle, 0, nullptr);
            if (code != DAT_SUCCESS) CHECK_RETURNS(DAT_INVALID_STATE, code);
            return code == DAT_SUCCESS;
        },
        "the accept");
    resetter.join();
    expect_established(next_client, pair.server);
    expect_message_passes(pair.a, next_client, pair.b, pair.server);
}

// MVAPICH2
DAPPLE_IA_TEST(two_threads_connect_in_both_directions_at_once) {
    const Adapter adapters[2] = {Adapter(), Adapter()};
    const Listener listeners[2] = {Listener(adapters[0]), Listener(adapters[1])};
    const auto side = [&](size_t self) {
        for (int round = 0; round < 10; ++round) {
            const Endpoint outgoing = adapters[self].endpoint();
            start_connect(outgoing, listeners[1 - self].service);
            listeners[self].accept(adapters[self].endpoint());
            outgoing.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        }
    };
    const Thread one([&] { side(0); });
    const Thread other([&] { side(1); });
}

// NetPIPE, pscom, Photon
DAPPLE_IA_TEST(an_abrupt_disconnect_is_not_broken_even_when_both_call_it) {
    const Adapter near;
    const Adapter far;
    const Listener listener(far);
    for (int round = 0; round < 20; ++round) {
        const Endpoint client = near.endpoint();
        const Endpoint server = far.endpoint();
        connect(client, listener, server);
        server.receive({});
        {
            const Thread other([&] {
                if (round % 4 != 0) server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
            });
            client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        }
        for (const Endpoint& end : {client, server}) {
            end.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
            end.connection.expect_empty();
        }
    }
}

// Open MPI, pscom, Photon
DAPPLE_IA_TEST(shared_evds_serve_a_program_that_only_dequeues) {
    Adapter near;
    Adapter far;
    const Evd control = far.evd(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG).polling();
    const Evd transfers = far.evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG).polling();
    const Endpoint server =
        far.endpoint({.receives = transfers, .requests = transfers, .connection = control});
    const Endpoint client = near.endpoint().polling();
    const Qualifier qualifier;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create(far.ia, qualifier.value(), control.handle, {}, &psp));
    start_connect(client, {far.address(), qualifier.value()});
    CHECK_OK(dat_cr_accept(next_arrival(control).cr_handle, server.handle, 0, nullptr));
    expect_established(client, server);
    expect_message_passes(near, client, far, server);
    expect_message_passes(far, server, near, client);
    hang_up(client, server);
}

// NetPIPE, MVAPICH2
DAPPLE_IA_TEST(cleaning_up_out_of_order_ends_in_an_abrupt_close_that_works) {
    Pair pair;
    const Listener listener(pair.b);
    const Buffer memory = pair.b.buffer(64);
    pair.server.receive(memory);
    CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_free(pair.b.async.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_free(listener.requests.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_pz_free(pair.b.pz));
    CHECK_OK(dat_lmr_free(memory.lmr));
    CHECK_OK(dat_psp_free(listener.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_evd_free(pair.server.receives.handle));
    CHECK_OK(dat_ep_free(pair.server.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, dat_ia_close(pair.b.ia, DAT_CLOSE_GRACEFUL_FLAG));
    pair.b.close();
    pair.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace dapple::test
