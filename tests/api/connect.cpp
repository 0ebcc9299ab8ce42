// Connecting, disconnecting and resetting an endpoint.
#include <netinet/in.h>

#include <set>

#include "tests/api/fixtures.hpp"
#include "tests/support/flow_link.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

// The types of service on this process's connected sockets.
std::set<int> types_of_service() {
    std::set<int> found;
    for (const std::string& name : list_directory("/proc/self/fd")) {
        const int descriptor = std::stoi(name);
        sockaddr_storage peer{};
        socklen_t size = sizeof peer;
        if (getpeername(descriptor, as_address(peer), &size) != 0) continue;
        int value = 0;
        size = sizeof value;
        if (getsockopt(descriptor, IPPROTO_IP, IP_TOS, &value, &size) == 0) found.insert(value);
    }
    return found;
}

constexpr DAT_RETURN in_state(DAT_RETURN_SUBTYPE state) { return error(DAT_INVALID_STATE, state); }

}  // namespace

DAPPLE_IA_TEST(an_endpoint_passes_through_the_states_in_order) {
    const Adapter near;
    const Adapter far;
    const Listener listener(far);
    const Endpoint client = near.endpoint();
    const Endpoint server = far.endpoint();
    CHECK_CODE(in_state(DAT_INVALID_STATE_EP_UNCONNECTED),
               dat_ep_disconnect(client.handle, DAT_CLOSE_ABRUPT_FLAG));
    CHECK_OK(dat_ep_reset(client.handle));

    start_connect(client, listener.service);
    CHECK_EQUAL(DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, client.state());
    constexpr DAT_RETURN pending = in_state(DAT_INVALID_STATE_EP_ACTCONNPENDING);
    CHECK_CODE(pending, try_connect(client, listener.service));
    CHECK_CODE(pending, dat_ep_reset(client.handle));
    CHECK_RETURNS(DAT_INVALID_STATE, client.try_post({}));

    listener.accept(server);
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    CHECK_EQUAL(DAT_EP_STATE_CONNECTED, client.state());
    CHECK_EQUAL(DAT_EP_STATE_CONNECTED, server.state());
    constexpr DAT_RETURN connected = in_state(DAT_INVALID_STATE_EP_CONNECTED);
    CHECK_CODE(connected, try_connect(client, listener.service));
    CHECK_CODE(connected, dat_ep_reset(client.handle));
    CHECK_CODE(bad_argument(2), dat_ep_disconnect(client.handle, static_cast<DAT_CLOSE_FLAGS>(2)));

    hang_up(client, server);
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, client.state());
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, server.state());
    CHECK_CODE(in_state(DAT_INVALID_STATE_EP_DISCONNECTED), try_connect(client, listener.service));
    client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    client.connection.expect_empty();
}

DAPPLE_IA_TEST(a_connected_endpoint_reports_both_ends_and_its_link) {
    const Adapter adapter;
    const Listener listener(adapter);
    const Endpoint client = adapter.endpoint();
    const Endpoint server = adapter.endpoint();
    connect(client, listener, server);
    const DAT_EP_PARAM near = query(client);
    const DAT_EP_PARAM far = query(server);
    CHECK_EQUAL(listener.qualifier.value(), near.remote_port_qual);
    CHECK_EQUAL(listener.qualifier.value(), far.local_port_qual);
    CHECK_EQUAL(near.local_port_qual, far.remote_port_qual);
    const auto host = [](DAT_IA_ADDRESS_PTR address) {
        return reinterpret_cast<sockaddr_in*>(address)->sin_addr.s_addr;
    };
    CHECK_EQUAL(host(adapter.limits.ia_address_ptr), host(near.remote_ia_address_ptr));
    CHECK_EQUAL(host(adapter.limits.ia_address_ptr), host(far.remote_ia_address_ptr));
    std::string soft_link = ia_name() == "dapl-tcp" ? "tcp" : "shm";
    if (is_flow_ia()) soft_link = "flow";
    CHECK_EQUAL(adapter.is_soft() ? soft_link : "verbs", client.link());
    CHECK_EQUAL(client.link(), server.link());
}

DAPPLE_IA_TEST(connect_checks_its_arguments) {
    const Adapter adapter;
    const Listener listener(adapter);
    const Endpoint client = adapter.endpoint();
    sockaddr_storage address = adapter.address();
    sockaddr_storage not_ip{};
    not_ip.ss_family = AF_UNIX;
    char data[1024] = {};
    const auto attempt = [&](DAT_IA_ADDRESS_PTR to, DAT_TIMEOUT timeout, DAT_COUNT size,
                             void* bytes, DAT_CONNECT_FLAGS flags = {}) {
        return dat_ep_connect(client.handle, to, listener.qualifier.value(), timeout, size, bytes,
                              DAT_QOS_BEST_EFFORT, flags);
    };
    // On an iWARP device a reject carries four bytes less than a connect.
    const DAT_COUNT too_much = adapter.provider.max_private_data_size + (adapter.is_soft() ? 1 : 5);
    constexpr DAT_TIMEOUT for_ever = DAT_TIMEOUT_INFINITE;
    CHECK_CODE(bad_argument(2), attempt(nullptr, for_ever, 0, nullptr));
    CHECK_RETURNS(DAT_INVALID_ADDRESS, attempt(as_address(not_ip), for_ever, 0, nullptr));
    CHECK_CODE(bad_argument(4), attempt(as_address(address), 0, 0, nullptr));
    CHECK_CODE(bad_argument(5), attempt(as_address(address), for_ever, -1, data));
    CHECK_CODE(bad_argument(5), attempt(as_address(address), for_ever, too_much, data));
    CHECK_CODE(bad_argument(6), attempt(as_address(address), for_ever, 8, nullptr));
    CHECK_EQUAL(DAT_FALSE, adapter.provider.supports_multipath);
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED, attempt(as_address(address), for_ever, 0, nullptr,
                                                   DAT_CONNECT_MULTIPATH_REQUIRED_FLAG));
    client.connection.expect_empty();
    connect(client, listener, adapter.endpoint());
}

DAPPLE_IA_TEST(connect_needs_a_pz_and_a_connection_evd) {
    const Adapter adapter;
    const Listener listener(adapter);
    Endpoint lacking;
    CHECK_OK(dat_ep_create(adapter.ia, nullptr, nullptr, nullptr,
                           adapter.evd(DAT_EVD_CONNECTION_FLAG).handle, nullptr, &lacking.handle));
    CHECK_CODE(in_state(DAT_INVALID_STATE_EP_NOTREADY), try_connect(lacking, listener.service));
    CHECK_OK(
        dat_ep_create(adapter.ia, adapter.pz, nullptr, nullptr, nullptr, nullptr, &lacking.handle));
    CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CONN),
               try_connect(lacking, listener.service));
}

DAPPLE_IA_TEST(a_disconnect_gives_up_an_attempt) {
    const Adapter adapter;
    const Listener listener(adapter);
    for (const DAT_CLOSE_FLAGS flags : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
        const Endpoint client = adapter.endpoint();
        client.receive({}, 1);
        start_connect(client, listener.service);
        const DAT_CR_HANDLE request = listener.next_request();
        client.disconnect(flags);
        client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
        CHECK_OK(dat_cr_reject(request, 0, nullptr));
        settle();
        client.connection.expect_empty();
    }
}

// This does not apply to verbs: a device may not hold a Send back.
DAPPLE_IA_TEST(an_abrupt_disconnect_cuts_a_graceful_one_short, on_soft) {
    Pair pair;
    pair.client.send(pair.a.buffer(mib), 1);  // no receive awaits it
    pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECT_PENDING, pair.client.state());
    CHECK_RETURNS(DAT_INVALID_STATE, pair.client.try_post({}));
    pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);

    hang_up(pair.client, pair.server);
    pair.client.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    pair.client.connection.expect_empty();
}

DAPPLE_IA_TEST(reset_endpoints_connect_again_in_either_role) {
    Pair pair({.depth = 1});
    for (int round = 0; round < 4; ++round) {
        hang_up(pair.client, pair.server);
        for (const Endpoint& end : {pair.client, pair.server}) {
            CHECK_OK(dat_ep_reset(end.handle));
            CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, end.state());
            CHECK_EQUAL("", end.link());
        }
        if (round % 2 == 0) {
            connect(pair.server, pair.a, pair.client);
        } else {
            connect(pair.client, pair.b, pair.server);
        }
        expect_message_passes(pair);
    }
}

DAPPLE_IA_TEST(events_of_successive_attempts_all_wait_their_turn) {
    const Adapter adapter;
    const Listener listener(adapter);
    const Endpoint client =
        adapter.endpoint({.connection = adapter.evd(DAT_EVD_CONNECTION_FLAG, 1)});
    constexpr int attempts = 6;
    for (int i = 0; i < attempts; ++i) {
        start_connect(client, listener.service);
        listener.accept(adapter.endpoint());
        sleep_until([&] { return client.state() == DAT_EP_STATE_CONNECTED; }, "the connection");
        client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        CHECK_OK(dat_ep_reset(client.handle));
    }
    for (int i = 0; i < attempts; ++i) {
        client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
}

DAPPLE_IA_TEST(dup_connect_goes_where_its_model_went) {
    Adapter near;
    Adapter far;
    const Listener listener(far);
    const Endpoint model = near.endpoint();
    const Endpoint copy = near.endpoint();
    char greeting[] = "again";
    const auto duplicate = [&](DAT_EP_HANDLE of, DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE) {
        return dat_ep_dup_connect(copy.handle, of, timeout, 5, greeting, DAT_QOS_BEST_EFFORT);
    };
    CHECK_RETURNS(DAT_INVALID_STATE, duplicate(model.handle));
    connect(model, listener, far.endpoint());
    CHECK_RETURNS(DAT_INVALID_HANDLE, duplicate(DAT_HANDLE_NULL));
    CHECK_RETURNS(DAT_INVALID_HANDLE, duplicate(near.pz));
    CHECK_CODE(bad_argument(3), duplicate(model.handle, 0));

    CHECK_OK(duplicate(model.handle));
    const DAT_CR_HANDLE request = listener.next_request();
    const DAT_CR_PARAM found = query_request(request);
    expect_private_data(far, "again", found.private_data, found.private_data_size);
    const Endpoint server = far.endpoint();
    CHECK_OK(dat_cr_accept(request, server.handle, 0, nullptr));
    expect_established(copy, server);
    expect_message_passes(near, copy, far, server);
    CHECK_RETURNS(DAT_INVALID_STATE, duplicate(model.handle));
}

// Photon does this.
DAPPLE_IA_TEST(an_ia_connects_to_itself_from_one_thread) {
    Adapter adapter;
    const Evd all = adapter.evd(DAT_EVD_DTO_FLAG);
    const Endpoint one = adapter.endpoint({.receives = all, .requests = all}).polling();
    const Endpoint other = adapter.endpoint({.receives = all, .requests = all}).polling();
    connect(one, adapter, other);
    const Buffer memory = adapter.buffer(2 * mib);
    one.perform({Op::write, memory.first(mib).fill(1), memory.slot(1, mib).remote()});
    memory.slot(1, mib).await_pattern(1);
    memory.first(mib).clear();
    other.perform({Op::read, memory.first(mib), memory.slot(1, mib).remote()});
    memory.first(mib).expect_pattern(1);
}

DAPPLE_IA_TEST(each_advertised_qos_connects_and_marks_its_packets) {
    const Adapter adapter;
    const Listener listener(adapter);
    size_t classes = 1;
    for (const DAT_QOS qos :
         {DAT_QOS_HIGH_THROUGHPUT, DAT_QOS_LOW_LATENCY, DAT_QOS_ECONOMY, DAT_QOS_PREMIUM}) {
        const Context context("QoS ", qos);
        const Endpoint client = adapter.endpoint();
        const DAT_RETURN code = try_connect(client, listener.service, "", qos);
        const bool advertised = (adapter.provider.dat_qos_supported & qos) != 0;
        CHECK_RETURNS(advertised ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED, code);
        if (!advertised) continue;
        listener.accept(adapter.endpoint());
        client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        if (client.link() == "tcp") CHECK_EQUAL(++classes, types_of_service().size());
    }
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED,
                  try_connect(adapter.endpoint(), listener.service, "", static_cast<DAT_QOS>(64)));
}

}  // namespace dapple::test
