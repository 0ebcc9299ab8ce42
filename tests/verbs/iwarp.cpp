// openib_cma on an iWARP device.
#include <netinet/in.h>
#include <unistd.h>

#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {
namespace {

std::string private_data_in(const DAT_EVENT& event) {
    const auto& data = event.event_data.connect_event_data;
    return {static_cast<const char*>(data.private_data),
            static_cast<size_t>(data.private_data_size)};
}

DAPPLE_TEST(iwarp_advertises_only_what_it_has) {
    Link link(iwarp);
    CHECK_EQUAL(DAT_EXTENSION_NONE, link.a.limits.extension_supported);
    for (const char* name : {"DAT_EXTENSION_INTERFACE", "DAT_IB_FETCH_AND_ADD",
                             "DAT_IB_CMP_AND_SWAP", "DAT_IB_IMMED_DATA"}) {
        CHECK_EQUAL("FALSE", link.a.attribute(name));
    }
    CHECK_EQUAL(0, link.a.limits.max_rmrs);
    CHECK_EQUAL(1, link.a.limits.max_iov_segments_per_rdma_read);
    CHECK_EQUAL(DAT_TRUE, link.a.provider.rdma_write_for_rdma_read_req);

    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED, dat_rmr_create(link.a.pz, &rmr));
    for (const Op op : {Op::fetch_add, Op::write_immediate}) {
        CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED,
                      link.client.try_post({op, link.a.buffer(8), link.b.buffer(8).remote()}));
    }
    expect_message_passes(link.a, link.client, link.b, link.server);
}

DAPPLE_TEST(iwarp_private_data_arrives_at_its_true_length) {
    const Adapter adapter(ia(iwarp));
    Listener listener(adapter);
    const Endpoint client = adapter.endpoint();
    const std::string hello(adapter.provider.max_private_data_size, 'h');
    std::string welcome = "welcome";
    CHECK_OK(try_connect(client, listener.service, hello));
    DAT_CR_HANDLE request = listener.next_request();
    const DAT_CR_PARAM seen = query_request(request);
    CHECK_EQUAL(hello, std::string(static_cast<char*>(seen.private_data), seen.private_data_size));
    CHECK_OK(dat_cr_accept(request, adapter.endpoint().handle,
                           static_cast<DAT_COUNT>(welcome.size()), welcome.data()));
    CHECK_EQUAL(welcome,
                private_data_in(client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)));
}

DAPPLE_TEST(iwarp_tells_a_consumers_rejection_from_a_refusal) {
    const Adapter adapter(ia(iwarp));
    Listener listener(adapter);
    for (std::string reason : {"no room", ""}) {
        const Endpoint client = adapter.endpoint();
        start_connect(client, listener.service);
        CHECK_OK(dat_cr_reject(listener.next_request(), static_cast<DAT_COUNT>(reason.size()),
                               reason.data()));
        CHECK_EQUAL(reason,
                    private_data_in(client.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED)));
    }
    listener.close();
    const Endpoint late = adapter.endpoint();
    start_connect(late, listener.service);
    late.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

DAPPLE_TEST(iwarp_accept_fails_once_the_requester_has_reset_its_socket) {
    const Adapter adapter(ia(iwarp));
    const Listener listener(adapter);
    sockaddr_storage address = ipv4(iwarp_address, listener.qualifier.value());
    const int requester = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(0, ::connect(requester, as_address(address), sizeof(sockaddr_in)));
    // No flags, revision 1 and no private data (RFC 5044, 7.1).
    constexpr std::string_view mpa_request("MPA ID Req Frame\0\1\0\0", 20);
    CHECK_EQUAL(mpa_request.size(), write(requester, mpa_request.data(), mpa_request.size()));
    DAT_CR_HANDLE request = listener.next_request();
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    CHECK_EQUAL(0, setsockopt(requester, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
    close(requester);

    const Endpoint server = adapter.endpoint();
    server.receive({}, 1);
    CHECK_OK(dat_cr_accept(request, server.handle, 0, nullptr));
    server.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    server.connection.expect_empty();
}

// siw itself completes a Write ahead of the Read before it.
DAPPLE_TEST(iwarp_requests_complete_in_the_order_of_posting) {
    Link link(iwarp);
    const Buffer source = link.b.buffer(256 * kib).fill(1);
    const Buffer sink = link.a.buffer(source.size);
    const Buffer note = link.a.buffer(8).fill(2);
    const Buffer board = link.b.buffer(8);
    for (const int flags : {DAT_COMPLETION_DEFAULT_FLAG, DAT_COMPLETION_SUPPRESS_FLAG}) {
        sink.clear();
        link.client.read(sink, source, 1, flags);
        link.client.write(note, board, 2);
        if (flags == DAT_COMPLETION_DEFAULT_FLAG) link.client.requests.expect_completion(1);
        link.client.requests.expect_completion(2);
        sink.expect_pattern(1);
    }
    board.await_pattern(2);
}

DAPPLE_TEST(iwarp_refuses_a_read_into_two_segments_and_goes_on) {
    Link link(iwarp);
    const Buffer sink = link.a.buffer(16);
    const Buffer source = link.b.buffer(16).fill(3);
    CHECK_RETURNS(
        DAT_INVALID_PARAMETER,
        link.client.try_post({Op::read, {sink.first(8), sink.slice(8, 8)}, source.remote()}));
    link.client.perform({Op::read, sink, source.remote()});
    sink.expect_pattern(3);
}

// Their queues map more than the 576 KiB at which siw's library stumbles.
DAPPLE_TEST(iwarp_takes_many_connections_on_one_ia) {
    Adapter adapter(ia(iwarp));
    const Listener listener(adapter);
    for (int i = 0; i < 30; ++i) {
        const Endpoint client = adapter.endpoint({.depth = 1});
        const Endpoint server = adapter.endpoint({.depth = 1});
        connect(client, listener, server);
        expect_message_passes(adapter, client, adapter, server);
    }
}

DAPPLE_TEST(iwarp_disconnects_either_way_and_flushes) {
    for (const DAT_CLOSE_FLAGS how : {DAT_CLOSE_GRACEFUL_FLAG, DAT_CLOSE_ABRUPT_FLAG}) {
        Link link(iwarp);
        const Buffer in = link.b.buffer(8);
        link.server.receive(in, 1);
        link.server.receive(in, 2);
        link.client.perform({.local = link.a.buffer(8).fill(4)});
        link.client.disconnect(how);
        link.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        link.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        link.server.receives.expect_completion(1);
        link.server.receives.expect_completion(2, DAT_DTO_ERR_FLUSHED);
        in.expect_pattern(4);
    }
}

}  // namespace
}  // namespace dapple::test::lab
