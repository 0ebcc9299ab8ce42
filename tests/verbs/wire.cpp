// What a plain verbs program sees of us and we of it, which is what uDAPL 2.1.10 does too.
#include <infiniband/sa.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/verbs/plain_peer.hpp"

namespace dapple::test::lab {
namespace {

using namespace std::string_literals;

constexpr const char* trace_completions = "0x43";
constexpr uint32_t lopsided = 0x11223344;

DAPPLE_TEST(a_send_with_immediate_data_gives_its_own_event_and_trace_line) {
    setenv("DAPL_DBG_TYPE", trace_completions, 1);
    const Capture log(STDERR_FILENO);
    Adapter adapter(ia());
    const Endpoint endpoint = adapter.endpoint();
    const Buffer in = adapter.buffer(64);
    endpoint.receive(in, 0x42);
    PlainPeer peer;
    peer.connect(adapter, endpoint);
    for (size_t i = 0; i < peer.memory.size(); ++i) peer.memory[i] = pattern_byte(3, i);
    peer.perform(IBV_WR_SEND_WITH_IMM, 40, lopsided);

    const DAT_EVENT event = endpoint.receives.expect_completion(0x42);
    const auto& dto = event.event_data.dto_completion_event_data;
    CHECK_EQUAL(DAT_IB_DTO_EVENT, event.event_number);
    CHECK_EQUAL(DAT_IB_DTO_RECV_MSG_IMMED, dto.operation);
    CHECK_EQUAL(40, dto.transfered_length);
    CHECK(dto.ep_handle == endpoint.handle);
    CHECK_EQUAL(DAT_IB_RECV_IMMED_DATA, extension_data(event).type);
    CHECK_EQUAL(lopsided, extension_data(event).val.immed.data);
    in.first(40).expect_pattern(3);
    CHECK_CONTAINS(log.text(), "opcode=receive_immediate status=DAT_DTO_SUCCESS length=40");
}

DAPPLE_TEST(immediate_data_reaches_a_shared_receive) {
    Adapter adapter(ia());
    DAT_SRQ_HANDLE srq = adapter.srq(4);
    const Endpoint endpoint = adapter.endpoint({.srq = srq});
    DAT_LMR_TRIPLET in = adapter.buffer(8).local();
    CHECK_OK(dat_srq_post_recv(srq, 1, &in, DAT_DTO_COOKIE{.as_64 = 9}));
    PlainPeer peer;
    peer.connect(adapter, endpoint);
    peer.perform(IBV_WR_SEND_WITH_IMM, 8, lopsided);

    const DAT_EVENT event = endpoint.receives.expect_completion(9);
    CHECK(event.event_data.dto_completion_event_data.ep_handle == endpoint.handle);
    CHECK_EQUAL(lopsided, extension_data(event).val.immed.data);
}

DAPPLE_TEST(the_immediate_data_of_a_write_is_not_swapped) {
    Adapter adapter(ia());
    const Endpoint endpoint = adapter.endpoint();
    PlainPeer peer;
    peer.connect(adapter, endpoint);

    peer.post_receive();
    endpoint.perform({.op = Op::write_immediate, .operand = lopsided});
    CHECK_EQUAL(lopsided, peer.next_completion().imm_data);

    endpoint.receive({}, 1);
    peer.perform(IBV_WR_RDMA_WRITE_WITH_IMM, 24, lopsided, adapter.buffer(24));
    const DAT_EVENT event = endpoint.receives.expect_completion(1);
    CHECK_EQUAL(DAT_IB_RDMA_WRITE_IMMED_DATA, extension_data(event).type);
    CHECK_EQUAL(lopsided, extension_data(event).val.immed.data);
}

DAPPLE_TEST(our_rejection_has_the_version_header) {
    const Adapter adapter(ia());
    const Listener listener(adapter);
    for (std::string data : {""s, "no room"s}) {
        PlainPeer peer;
        peer.request(static_cast<uint16_t>(listener.service.qualifier));
        CHECK_OK(dat_cr_reject(listener.next_request(), static_cast<DAT_COUNT>(data.size()),
                               data.data()));
        const PlainPeer::Event event = peer.expect(RDMA_CM_EVENT_REJECTED);
        CHECK_EQUAL(28, event.status);
        std::string expected = "\2\0\2\0"s + data;
        expected.resize(148);
        CHECK(expected == event.private_data);
    }
}

DAPPLE_TEST(a_rejection_is_the_consumers_only_with_the_header) {
    const Adapter adapter(ia());
    const auto outcome_of = [&](const std::string& rejection) {
        const Qualifier port;
        const Endpoint endpoint = adapter.endpoint();
        PlainPeer peer;
        start_connect(endpoint, peer.listen(static_cast<uint16_t>(port.value())));
        peer.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
        peer.reject(rejection);
        return endpoint.connection.next();
    };
    CHECK_EQUAL(DAT_CONNECTION_EVENT_NON_PEER_REJECTED, outcome_of("").event_number);

    const DAT_EVENT event = outcome_of("\2\0\2\0busy"s);
    CHECK_EQUAL(DAT_CONNECTION_EVENT_PEER_REJECTED, event.event_number);
    CHECK_EQUAL(144, event.event_data.connect_event_data.private_data_size);
    CHECK_EQUAL("busy", static_cast<const char*>(event.event_data.connect_event_data.private_data));
}

DAPPLE_TEST(a_request_carries_the_folded_port_retry_counts_and_read_depths) {
    constexpr DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL{1} << 35) + 12345;
    const Adapter adapter(ia());
    const Endpoint endpoint = adapter.endpoint();
    DAT_EP_PARAM change{};
    change.ep_attr.max_rdma_read_in = 3;
    change.ep_attr.max_rdma_read_out = 5;
    CHECK_OK(dat_ep_modify(
        endpoint.handle,
        DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN | DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &change));
    PlainPeer peer;
    start_connect(endpoint, {peer.listen(qualifier % 32001 + 33534).address, qualifier});

    // rdma_cm gives the depths from the accepting side's point of view.
    const rdma_conn_param seen = peer.expect(RDMA_CM_EVENT_CONNECT_REQUEST).parameters;
    CHECK_EQUAL(5, seen.responder_resources);
    CHECK_EQUAL(3, seen.initiator_depth);
    CHECK_EQUAL(7, seen.retry_count);
    CHECK_EQUAL(7, seen.rnr_retry_count);
    CHECK_EQUAL(1, seen.flow_control);
}

DAPPLE_TEST(a_reply_grants_the_read_depths_asked_for) {
    const Adapter adapter(ia());
    const Listener listener(adapter);
    PlainPeer peer;
    rdma_conn_param asked{};
    asked.responder_resources = 9;
    asked.initiator_depth = 11;
    peer.request(static_cast<uint16_t>(listener.service.qualifier), asked);
    CHECK_OK(dat_cr_accept(listener.next_request(), adapter.endpoint().handle, 0, nullptr));

    const rdma_conn_param granted = peer.expect(RDMA_CM_EVENT_ESTABLISHED).parameters;
    CHECK_EQUAL(9, granted.responder_resources);
    CHECK_EQUAL(11, granted.initiator_depth);
    CHECK_EQUAL(7, granted.rnr_retry_count);
}

DAPPLE_TEST(the_type_of_service_reaches_the_path) {
    setenv("DAPL_CM_TOS", "104", 1);
    const Adapter adapter(ia());
    const Qualifier port;
    PlainPeer peer;
    start_connect(adapter.endpoint(), peer.listen(static_cast<uint16_t>(port.value())));
    peer.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    CHECK_EQUAL(104, peer.id->route.path_rec->traffic_class);
}

// With a single port for rdma_cm to pick, a connection that took one would take the listener's.
DAPPLE_TEST(our_connections_leave_every_ephemeral_port_to_listeners) {
    const std::string name = ia();
    const std::string range = "/proc/sys/net/ipv4/ip_local_port_range";
    const Adapter adapter(name);
    const Listener listener(adapter);
    const std::string before = run("cat " + range);
    run("echo 45248 45248 >" + range);
    for (int i = 0; i < 3; ++i) connect(adapter.endpoint(), listener, adapter.endpoint());
    run("echo '" + before + "' >" + range);

    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(
        dat_psp_create(adapter.ia, 45248, listener.requests.handle, DAT_PSP_CONSUMER_FLAG, &psp));
}

}  // namespace
}  // namespace dapple::test::lab
