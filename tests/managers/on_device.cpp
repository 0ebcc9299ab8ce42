// What scm and ucm do beyond the common suites. These run in the lab, on the IAs of
// tests/interop/lab/dat.conf.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "tests/api/fixtures.hpp"
#include "tests/datagram/station.hpp"

namespace {

// The RC queue pair that was last made ready to send.
std::atomic<ibv_qp*> last_ready{nullptr};
std::atomic<int> last_service_level{-1};
std::atomic<int> last_hop_limit{-1};

}  // namespace

extern "C" [[gnu::visibility("default")]] int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr,
                                                            int attr_mask) {
    if (qp->qp_type == IBV_QPT_RC && attr->qp_state == IBV_QPS_RTS) last_ready = qp;
    if ((attr_mask & IBV_QP_AV) != 0) {
        last_service_level = attr->ah_attr.sl;
        last_hop_limit = attr->ah_attr.grh.hop_limit;
    }
    const auto next = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
    return reinterpret_cast<decltype(&ibv_modify_qp)>(next)(qp, attr, attr_mask);
}

namespace dapple::test {
namespace {

constexpr const char* port_address = "192.0.2.1";
constexpr const char* other_address = "198.51.100.1";  // on the interface sw0

std::string manager() { return Adapter().attribute("DAT_IB_PROVIDER_NAME"); }
bool on_scm() { return manager() == "SCM"; }
bool on_ucm() { return manager() == "UCM"; }
bool not_on_cma() { return manager() != "CMA"; }

sockaddr_storage ipv4(const char* address, uint64_t port = 0) {
    sockaddr_storage storage{};
    storage.ss_family = AF_INET;
    CHECK_EQUAL(1, inet_pton(AF_INET, address, &reinterpret_cast<sockaddr_in&>(storage).sin_addr));
    return with_port(storage, port);
}

ibv_qp_attr last_attributes() {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    CHECK_EQUAL(0, ibv_query_qp(last_ready, &attributes, IBV_QP_AV | IBV_QP_TIMEOUT, &initial));
    return attributes;
}

std::string last_peer_gid() {
    std::array<char, INET6_ADDRSTRLEN> gid{};
    const ibv_qp_attr attributes = last_attributes();
    return inet_ntop(AF_INET6, attributes.ah_attr.grh.dgid.raw, gid.data(), gid.size());
}

// A TCP socket that a test uses in place of a peer. Its process closes it.
int tcp_socket(sockaddr_storage at, bool listens) {
    const int made = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(0, (listens ? ::bind : ::connect)(made, as_address(at), sizeof(sockaddr_in)));
    if (listens) CHECK_EQUAL(0, listen(made, 1));
    return made;
}

constexpr uint64_t port_offset = 1000;

DAPPLE_IA_TEST(the_ports_ip_address_and_the_loopback_reach_both_kinds_of_endpoint) {
    if (on_scm()) set_setting("DAPL_SCM_NETDEV", "sw0");
    Station a;
    Station b;
    for (const char* address : {port_address, "127.0.0.1"}) {
        const Context context(address);
        b.listener.service.address = ipv4(address);
        const Endpoint client = a.endpoint();
        const Endpoint server = b.endpoint();
        connect(client, b.listener, server);
        exchange(a, client, b, server);
        hang_up(client, server);
        const Resolved resolved = resolve(a.ep, b, b.ep);
        expect_delivery(a, a.ep, resolved.active.address, b, b.ep);
        expect_delivery(b, b.ep, resolved.passive.address, a, a.ep);
    }
}

DAPPLE_IA_TEST(only_the_ports_own_address_selects_its_routed_gid, not_on_cma) {
    set_setting("DAPL_SCM_NETDEV", "sw0");
    Pair pair;
    CHECK(last_peer_gid().starts_with("fe80::"));
    Listener listener(pair.b);
    listener.service.address = ipv4(port_address);
    connect(pair.a.endpoint(), listener, pair.b.endpoint());
    CHECK_EQUAL(text("::ffff:", port_address), last_peer_gid());
}

DAPPLE_IA_TEST(datagram_endpoints_resolve_by_the_ias_address) {
    Station a;
    Station b;
    const Resolved resolved = resolve(a.ep, b, b.ep);
    const sockaddr_storage address = b.address();
    CHECK_EQUAL(0, std::memcmp(&address, &resolved.active.address.ia_addr, sizeof(sockaddr_in6)));
    expect_delivery(a, a.ep, resolved.active.address, b, b.ep);
    expect_delivery(b, b.ep, resolved.passive.address, a, a.ep);
}

DAPPLE_IA_TEST(udapls_settings_reach_the_queue_pair) {
    for (const auto& [name, value] : {std::pair("DAPL_ACK_TIMER", "17"),
                                      {"DAPL_ACK_RETRY", "5"},
                                      {"DAPL_RNR_TIMER", "9"},
                                      {"DAPL_RNR_RETRY", "6"},
                                      {"DAPL_HOP_LIMIT", "33"},
                                      {"DAPL_TCLASS", "40"},
                                      {"DAPL_IB_SL", "2"},
                                      {"DAPL_IB_MTU", "512"}}) {
        set_setting(name, value);
    }
    const Capture log(STDERR_FILENO);
    Pair pair;
    exchange(pair);
    const ibv_qp_attr found = last_attributes();
    CHECK_EQUAL(17, found.timeout);
    CHECK_EQUAL(5, found.retry_cnt);
    CHECK_EQUAL(9, found.min_rnr_timer);
    CHECK_EQUAL(6, found.rnr_retry);
    CHECK_EQUAL(40, found.ah_attr.grh.traffic_class);
    // Soft-RoCE does not keep the service level, and on RoCE the kernel takes the route's hop
    // limit.
    CHECK_EQUAL(33, last_hop_limit.load());
    CHECK_EQUAL(2, last_service_level.load());
    if (not_on_cma()) CHECK_EQUAL(IBV_MTU_512, found.path_mtu);
    CHECK_EQUAL("", log.text());
}

DAPPLE_IA_TEST(a_partition_that_the_port_lacks_is_named, not_on_cma) {
    const Capture log(STDERR_FILENO);
    set_setting("DAPL_IB_PKEY", "0x7fff");
    Adapter().close();
    CHECK_EQUAL("", log.text());
    set_setting("DAPL_IB_PKEY", "0x8123");
    Adapter().close();
    CHECK_CONTAINS(log.text(), "DAPL_IB_PKEY=0x8123 is not a partition of port 1 of rxe0");
}

DAPPLE_IA_TEST(the_address_is_that_of_the_named_interface, on_scm) {
    set_setting("DAPL_SCM_NETDEV", "sw0");
    const sockaddr_storage expected = ipv4(other_address);
    CHECK_EQUAL(0, std::memcmp(&expected, Adapter().limits.ia_address_ptr, sizeof(sockaddr_in)));
}

DAPPLE_IA_TEST(half_a_request_is_dropped_in_time_and_holds_up_no_other, not_on_cma) {
    set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "1000");
    const Adapter adapter;
    Listener listener(adapter);
    listener.service.address = ipv4(port_address);
    const int peer =
        tcp_socket(ipv4(port_address, listener.qualifier.value() + port_offset), false);
    CHECK_EQUAL(5, write(peer, "\0\x09\0\x01\0", 5));
    connect(adapter.endpoint(), listener, adapter.endpoint());
    CHECK(becomes_ready(peer));
    char byte = 0;
    CHECK_EQUAL(0, read(peer, &byte, 1));
    listener.requests.expect_empty();
}

DAPPLE_IA_TEST(half_a_reply_ends_the_attempt_in_time, on_scm) {
    set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "100");
    const Qualifier qualifier;
    const int listening = tcp_socket(ipv4(port_address, qualifier.value() + port_offset), true);
    const Adapter adapter;
    const Endpoint client = adapter.endpoint();
    start_connect(client, {ipv4(port_address), qualifier.value()});
    CHECK_EQUAL(5, write(::accept(listening, nullptr, nullptr), "\0\x09\0\x02\0", 5));
    client.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
}

DAPPLE_IA_TEST(two_ias_may_listen_on_one_qualifier, on_ucm) {
    const Adapter first;
    const Adapter second;
    const Listener listener(first);
    const Evd requests = second.evd(DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create(second.ia, listener.qualifier.value(), requests.handle, {}, &psp));
    start_connect(first.endpoint(), {second.address(), listener.qualifier.value()});
    requests.expect(DAT_CONNECTION_REQUEST_EVENT);
    listener.requests.expect_empty();
}

DAPPLE_IA_TEST(the_timers_decide_when_a_silent_peer_is_unreachable, on_ucm) {
    set_setting("DAPL_UCM_REP_TIME", "10");
    set_setting("DAPL_UCM_RETRY", "3");
    const Adapter adapter;
    const sockaddr_storage gone = Adapter().address();
    const Endpoint client = adapter.endpoint();
    start_connect(client, {gone, 1});
    client.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
    CHECK_EQUAL(2, counter(adapter.ia, "retransmissions"));
}

DAPPLE_TEST(an_entry_for_an_iwarp_device_is_served_by_cma) {
    Adapter adapter("scm-siw0");
    CHECK_EQUAL("CMA", adapter.attribute("DAT_IB_PROVIDER_NAME"));
    connect(adapter.endpoint(), adapter, adapter.endpoint());
}

}  // namespace
}  // namespace dapple::test
