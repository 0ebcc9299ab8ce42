// The ports that the library chooses, with and without DAPL_PORT_RANGE.
#include <netinet/in.h>
#include <unistd.h>

#include <set>

#include "tests/datagram/station.hpp"
#include "tests/sites/network.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

uint16_t port_of(int socket) {
    sockaddr_in6 address{};
    socklen_t size = sizeof address;
    CHECK_EQUAL(0, getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size));
    return ntohs(address.sin6_port);
}

std::set<uint16_t> listening_ports() {
    std::set<uint16_t> ports;
    for (const std::string& name : list_directory("/proc/self/fd")) {
        const auto option = [descriptor = std::stoi(name)](int which) {
            int value = 0;
            socklen_t size = sizeof value;
            return getsockopt(descriptor, SOL_SOCKET, which, &value, &size) == 0 ? value : 0;
        };
        if (option(SO_PROTOCOL) == IPPROTO_TCP && option(SO_ACCEPTCONN) != 0) {
            ports.insert(port_of(std::stoi(name)));
        }
    }
    return ports;
}

DAT_RETURN listen_on_any(const Adapter& adapter, DAT_CONN_QUAL& qualifier) {
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    return dat_psp_create_any(adapter.ia, &qualifier, adapter.evd(DAT_EVD_CR_FLAG).handle,
                              DAT_PSP_CONSUMER_FLAG, &psp);
}

}  // namespace

DAPPLE_IA_TEST(create_any_leaves_the_daemons_ports_alone) {
    const Adapter adapter;
    for (int count = 0; count < 20; ++count) {
        DAT_CONN_QUAL qualifier = 0;
        CHECK_OK(listen_on_any(adapter, qualifier));
        CHECK(qualifier >= 49152 && qualifier <= 60999);
    }
}

DAPPLE_TEST(create_any_uses_the_whole_range_and_no_more) {
    enter_own_network();
    set_setting("DAPL_PORT_RANGE", "65533-65535");
    const Adapter adapter("dapl-soft");
    DAT_CONN_QUAL qualifier = 0;
    for (int count = 0; count < 3; ++count) CHECK_OK(listen_on_any(adapter, qualifier));
    CHECK(listening_ports() == std::set<uint16_t>{65533, 65534, 65535});
    const Capture log(STDERR_FILENO);
    CHECK_RETURNS(DAT_CONN_QUAL_UNAVAILABLE, listen_on_any(adapter, qualifier));
    CHECK_CONTAINS(log.text(), "from 65533 to 65535 is in use; widen DAPL_PORT_RANGE");
}

DAPPLE_TEST(only_a_qualifier_that_is_no_port_is_folded_into_the_range) {
    enter_own_network();
    set_setting("DAPL_PORT_RANGE", "5000-5099");
    const std::array<std::pair<DAT_CONN_QUAL, uint16_t>, 3> cases{
        {{7, 5007}, {4'000'123, 5023}, {7000, 7000}}};
    for (const auto& [qualifier, port] : cases) {
        const Adapter adapter("dapl-tcp");
        const Evd requests = adapter.evd(DAT_EVD_CR_FLAG);
        DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
        CHECK_OK(
            dat_psp_create(adapter.ia, qualifier, requests.handle, DAT_PSP_CONSUMER_FLAG, &psp));
        CHECK(listening_ports() == std::set{port});
        start_connect(adapter.endpoint(), {adapter.address(), qualifier});
        requests.expect(DAT_CONNECTION_REQUEST_EVENT);
    }
}

DAPPLE_TEST(every_udp_socket_keeps_to_the_range) {
    enter_own_site();
    set_setting("DAPL_PORT_RANGE", "5000-5009");
    Station a({}, "dapl-tcp");
    Station b({}, "dapl-tcp:[::1]");
    expect_delivery(a, a.ep, resolve(a.ep, b, b.ep).active.address, b, b.ep);
    connect(a.endpoint(), b, b.endpoint());
    // Each IA has one for datagrams and one for nudges, and the first one more, to reach IPv6.
    sleep_until([] { return udp_sockets().size() == 5; }, "the sockets");
    for (const int socket : udp_sockets())
        CHECK(port_of(socket) >= 5000 && port_of(socket) <= 5009);
}

DAPPLE_TEST(a_full_range_refuses_datagrams_and_still_allows_connections) {
    enter_own_network();
    set_setting("DAPL_PORT_RANGE", "5000-5000");
    Station first({}, "dapl-tcp");
    resolve(first.ep, first, first.ep);
    Station second({}, "dapl-tcp");
    const Capture log(STDERR_FILENO);
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, second.ep.try_ask(first.listener.service));
    CHECK_CONTAINS(log.text(), "widen DAPL_PORT_RANGE");

    const Endpoint client = second.endpoint();
    const Endpoint server = first.endpoint();
    connect(client, first, server);
    exchange(second, client, first, server);
}

DAPPLE_TEST(a_bad_range_fails_the_open_and_is_named) {
    for (const char* range : {"5000", "5000-", "-5000", "6000-5000", "80-5000", "5000-65536", "a-b",
                              "5000-5001-5002"}) {
        set_setting("DAPL_PORT_RANGE", range);
        expect_no_open("dapl-soft", DAT_INVALID_PARAMETER, text("DAPL_PORT_RANGE is \"", range));
    }
}

}  // namespace dapple::test
