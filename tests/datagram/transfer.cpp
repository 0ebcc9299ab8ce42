// Datagrams between endpoints that have each other's address.
#include <unistd.h>

#include "tests/datagram/station.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

struct ResolvedPair {
    Station a;
    Station b;
    Resolved link = resolve(a.ep, b, b.ep);
    const DAT_IB_ADDR_HANDLE to_b = link.active.address;
    const size_t mtu = std::stoul(a.attribute("DAT_IB_TRANSPORT_MTU"));
};

DAPPLE_IA_TEST(a_datagram_lands_behind_40_bytes_and_both_events_say_so, has_datagrams) {
    ResolvedPair two;
    for (const size_t size : {size_t{0}, size_t{1}, size_t{64}, size_t{65}, two.mtu}) {
        const Context context("size ", size);
        const Buffer in = two.b.buffer(header_room + size + 8);
        two.b.ep.receive(in, 5);
        const Buffer out = two.a.buffer(size + 1).fill(size).first(size);
        CHECK_OK(two.a.ep.try_send_to(two.to_b, size != 0 ? Segments(out) : Segments(), 6));

        const DAT_EVENT sent = two.a.ep.requests.expect_completion(6);
        CHECK_EQUAL(DAT_IB_DTO_EVENT, sent.event_number);
        CHECK_EQUAL(DAT_IB_UD_SEND, extension_data(sent).type);
        CHECK_EQUAL(DAT_IB_DTO_SEND_UD, dto(sent).operation);
        CHECK_EQUAL(size, dto(sent).transfered_length);

        const DAT_EVENT arrived = two.b.ep.receives.expect_completion(5);
        CHECK_EQUAL(DAT_IB_DTO_EVENT, arrived.event_number);
        CHECK_EQUAL(DAT_IB_UD_RECV, extension_data(arrived).type);
        CHECK_EQUAL(DAT_IB_DTO_RECV_UD, dto(arrived).operation);
        CHECK(dto(arrived).ep_handle == two.b.ep.handle);
        CHECK_EQUAL(header_room + size, dto(arrived).transfered_length);
        in.slice(header_room, size).expect_pattern(size);
        in.slice(header_room + size, 8).expect_clear();
    }
}

DAPPLE_IA_TEST(segments_are_gathered_and_scattered, has_datagrams) {
    ResolvedPair two;
    const Buffer out = two.a.buffer(300).fill(3);
    const Buffer in = two.b.buffer(1000);
    two.b.ep.receive({in.slice(900, 30), in.slice(500, 110), in.first(200)});
    two.a.ep.send_to(two.to_b, {out.first(1), out.slice(1, 199), out.slice(200, 100)});
    two.b.ep.receives.expect_completion(0);
    in.slice(510, 100).expect_pattern(3);
    in.first(200).expect_pattern(3, 100);
}

DAPPLE_IA_TEST(a_datagram_arrives_with_no_dat_call_on_either_side, has_datagrams) {
    ResolvedPair two;
    const Buffer in = two.b.buffer(header_room + 8);
    two.b.ep.receive(in);
    CHECK_OK(two.a.ep.try_send_to(two.to_b, two.a.buffer(8).fill(4)));
    spin_until([&] { return in.last_byte() != 0; }, "the datagram");
    two.b.ep.receives.expect_completion(0);
    in.slice(header_room, 8).expect_pattern(4);
}

DAPPLE_IA_TEST(more_than_the_mtu_is_refused_and_the_endpoint_goes_on, has_datagrams) {
    ResolvedPair two;
    CHECK_RETURNS(DAT_LENGTH_ERROR, two.a.ep.try_send_to(two.to_b, two.a.buffer(two.mtu + 1)));
    two.a.ep.requests.expect_empty();
    expect_delivery(two.a, two.a.ep, two.to_b, two.b, two.b.ep);
}

DAPPLE_IA_TEST(with_no_receive_a_datagram_is_dropped, has_datagrams) {
    ResolvedPair two;
    const DatagramEndpoint witness = two.b.datagram_endpoint();
    const DAT_IB_ADDR_HANDLE to_witness = resolve(two.a.ep, two.b, witness).active.address;
    two.a.ep.send_to(two.to_b, two.a.buffer(100).fill(1));
    // On one path they arrive in order, so the first has been dealt with after this.
    expect_delivery(two.a, two.a.ep, to_witness, two.b, witness);
    if (two.b.is_soft()) CHECK_EQUAL(1, counter(two.b.ep.handle, "datagrams_dropped"));
    expect_delivery(two.a, two.a.ep, two.to_b, two.b, two.b.ep);
}

DAPPLE_IA_TEST(suppressed_sends_free_their_slots, has_datagrams) {
    ResolvedPair two;
    const Buffer out = two.a.buffer(8);
    constexpr uint64_t count = 300;
    for (uint64_t i = 0; i < count; ++i) {
        const auto posted = [&] { return two.a.ep.try_send_to(two.to_b, out, 1, suppressed) == 0; };
        spin_until(posted, "a free slot");
    }
    spin_until([&] { return two.a.ep.try_send_to(two.to_b, out, 2) == 0; }, "a free slot");
    two.a.ep.requests.expect_completion(2);
    CHECK_EQUAL(count, counter(two.a.ep.handle, "suppressed"));
}

DAPPLE_IA_TEST(freeing_an_endpoint_flushes_its_receives_and_nothing_more, has_datagrams) {
    ResolvedPair two;
    const Buffer in = two.b.buffer(100);
    for (uint64_t i = 0; i < 3; ++i) two.b.ep.receive(in, i);
    CHECK_OK(dat_ep_free(two.b.ep.handle));
    expect_flushes(two.b.ep.receives, 3);
    expect_no_events(two.b.ep);
}

DAPPLE_IA_TEST(a_disconnect_changes_nothing, has_datagrams) {
    ResolvedPair two;
    two.a.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    two.b.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    expect_delivery(two.a, two.a.ep, two.to_b, two.b, two.b.ep);
    expect_no_events(two.a.ep);
}

// This does not apply to verbs: Soft-RoCE drops the datagram, with no completion.
DAPPLE_IA_TEST(a_short_receive_fails_and_changes_no_byte, on_soft) {
    ResolvedPair two;
    const Buffer in = two.b.buffer(200);
    two.b.ep.receive(in.first(header_room + 99), 1);
    two.a.ep.send_to(two.to_b, two.a.buffer(100).fill(1));
    two.b.ep.receives.expect_completion(1, DAT_DTO_ERR_LOCAL_LENGTH);
    in.expect_clear();
    expect_delivery(two.a, two.a.ep, two.to_b, two.b, two.b.ep);
}

// A device decides for itself whether its queue pair survives.
DAPPLE_IA_TEST(a_send_with_a_bad_key_fails_and_every_later_post_completes, has_datagrams) {
    ResolvedPair two;
    Buffer out = two.a.buffer(500);
    const Buffer good = out;
    out.lmr_context ^= 0x55;
    CHECK_OK(two.a.ep.try_send_to(two.to_b, out, 1));
    // Soft-RoCE reports it as flushed.
    const DAT_DTO_COMPLETION_STATUS first = two.a.ep.requests.next_status(1);
    CHECK(first == DAT_DTO_ERR_LOCAL_PROTECTION ||
          (first == DAT_DTO_ERR_FLUSHED && !two.a.is_soft()));
    CHECK_OK(two.a.ep.try_send_to(two.to_b, good, 2));
    const DAT_DTO_COMPLETION_STATUS status = two.a.ep.requests.next_status(2);
    CHECK(status == DAT_DTO_SUCCESS || (status == DAT_DTO_ERR_FLUSHED && !two.a.is_soft()));
}

// This does not apply to verbs: Soft-RoCE holds on to a region that a receive names.
DAPPLE_IA_TEST(a_receive_touches_no_memory_that_was_freed_or_is_not_writable, on_soft) {
    ResolvedPair two;
    const Buffer in = two.b.buffer(200);
    const Buffer freed = two.b.register_memory(in);
    two.b.ep.receive(freed, 0);
    two.b.ep.receive(two.b.register_memory(in, DAT_MEM_PRIV_LOCAL_READ_FLAG), 1);
    CHECK_OK(dat_lmr_free(freed.lmr));
    for (uint64_t i = 0; i < 2; ++i) {
        two.a.ep.send_to(two.to_b, two.a.buffer(100).fill(1));
        two.b.ep.receives.expect_completion(i, DAT_DTO_ERR_LOCAL_PROTECTION);
    }
    in.expect_clear();
}

DAPPLE_IA_TEST(each_kind_of_endpoint_refuses_the_others_posts, has_datagrams) {
    ResolvedPair two;
    const Buffer bytes = two.a.buffer(8);
    for (const Op op : two.a.operations()) {
        CHECK_RETURNS(DAT_INVALID_HANDLE, two.a.ep.try_post({op, bytes, bytes.remote()}));
    }
    DatagramEndpoint reliable{two.a.endpoint()};
    CHECK_RETURNS(DAT_INVALID_HANDLE, reliable.try_send_to(two.to_b, bytes));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ib_ud_ah_free(reliable.handle, &two.link.active.address));

    DAT_EP_ATTR attributes = two.a.datagram_attributes();
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED,
                  dat_ep_create_with_srq(two.a.ia, two.a.pz, reliable.receives.handle,
                                         reliable.requests.handle, reliable.connection.handle,
                                         two.a.srq(4), &attributes, &reliable.handle));
}

DAPPLE_IA_TEST(a_late_datagram_never_reaches_a_later_endpoint, has_datagrams) {
    ResolvedPair two;
    CHECK_OK(dat_ep_free(two.b.ep.handle));
    const DatagramEndpoint successor = two.b.datagram_endpoint();
    const DAT_IB_ADDR_HANDLE fresh = resolve(two.a.ep, two.b, successor).active.address;
    const Buffer in = two.b.buffer(header_room + 8);
    successor.receive(in);
    two.a.ep.send_to(two.to_b, two.a.buffer(8).fill(1));
    two.a.ep.send_to(fresh, two.a.buffer(8).fill(2));
    successor.receives.expect_completion(0);
    in.slice(header_room, 8).expect_pattern(2);
    if (two.b.is_soft()) CHECK_EQUAL(1, counter(two.b.ia, "stray_packets"));
}

// This does not apply to verbs: a device has no sockets.
DAPPLE_IA_TEST(endpoints_share_one_socket_and_a_listener_has_none, on_soft) {
    Station station;
    CHECK_EQUAL(0, udp_sockets().size());
    for (int i = 0; i < 20; ++i) resolve(station.datagram_endpoint(), station, station.ep);
    CHECK_EQUAL(1, udp_sockets().size());
}

DAPPLE_TEST(an_ia_reaches_a_peer_that_its_own_address_cannot) {
    const char* const addresses = "/proc/net/if_inet6";
    if (access(addresses, R_OK) != 0 || read_file(addresses).find(" lo") == std::string::npos) {
        skip("no IPv6 loopback");
    }
    Station a({}, "dapl-tcp");
    Station b({}, "dapl-tcp:::1");
    const Resolved link = resolve(a.ep, b, b.ep);
    expect_delivery(a, a.ep, link.active.address, b, b.ep);
    expect_delivery(b, b.ep, link.passive.address, a, a.ep);
}

}  // namespace
}  // namespace dapple::test
