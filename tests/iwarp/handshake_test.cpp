// MPA with peers that are not Dapple, and what else may turn up at a listener.

#include "tests/iwarp/raw_peer.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test::iwarp {
namespace {

Octets event_data(const DAT_EVENT& event) {
    const DAT_CONNECTION_EVENT_DATA& data = event.event_data.connect_event_data;
    const auto* const start = static_cast<const uint8_t*>(data.private_data);
    return copy_of(start, start + data.private_data_size);
}

Octets request_data(DAT_CR_HANDLE request) {
    DAT_CR_PARAM parameters{};
    CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
    const auto* const start = static_cast<const uint8_t*>(parameters.private_data);
    return copy_of(start, start + parameters.private_data_size);
}

// An endpoint that has sent its request to a raw listener.
struct OutgoingRequest {
    OutgoingRequest() {
        start_connect(endpoint, listener.service);
        peer = listener.accept();
        CHECK_EQUAL(mpa_request(0x14, 2, hex("8020 c020")), peer.get_mpa_frame());
    }

    Adapter adapter{"dapl-tcp"};
    Endpoint endpoint = adapter.endpoint();
    RawListener listener;
    RawPeer peer;
};

// A listener with a raw peer's request waiting.
struct IncomingRequest {
    explicit IncomingRequest(const Octets& frame) {
        peer.put(frame);
        request = listener.next_request();
    }
    void accept(Octets data = {}) const {
        CHECK_OK(dat_cr_accept(request, endpoint.handle, data.size(), data.data()));
    }

    Adapter adapter{"dapl-tcp"};
    Endpoint endpoint = adapter.endpoint();
    Listener listener{adapter};
    RawPeer peer{listener.service};
    DAT_CR_HANDLE request = DAT_HANDLE_NULL;
};

void await_strays(const Adapter& adapter, uint64_t count) {
    sleep_until([&] { return counter(adapter.ia, "stray_connections") >= count; }, "the strays");
    CHECK_EQUAL(count, counter(adapter.ia, "stray_connections"));
}

}  // namespace

DAPPLE_TEST(accepts_revision_1) {
    IncomingRequest asked(mpa_request(0x40, 1, ascii("question")));
    CHECK_EQUAL(ascii("question"), request_data(asked.request));
    const Buffer in = asked.adapter.buffer(5);
    asked.endpoint.receive(in, 1);
    asked.accept(ascii("answer"));
    CHECK_EQUAL(mpa_reply(0x40, 1, ascii("answer")), asked.peer.get_mpa_frame());

    asked.peer.put_segment(untagged(op::send, 0, 1, ascii("hello")));
    asked.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    asked.endpoint.receives.expect_completion(1);
    // Its IRD is unknown, so no probe follows, and the Send completes once it is written.
    asked.endpoint.send(in, 2);
    CHECK_EQUAL(untagged(op::send, 0, 1, ascii("hello")), asked.peer.get_segment());
    asked.endpoint.requests.expect_completion(2);
    CHECK(!asked.peer.has_input());
}

DAPPLE_TEST(speaks_first_to_an_initiator_without_peer_to_peer_mode) {
    IncomingRequest asked(mpa_request(0x50, 2, hex("0004 0004")));
    asked.accept();
    CHECK_EQUAL(mpa_reply(0x50, 2, hex("0020 0004")), asked.peer.get_mpa_frame());
    asked.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    asked.endpoint.send({}, 1);
    CHECK_EQUAL(untagged(op::send, 0, 1), asked.peer.get_segment());
    // This is how siw connects, and it must not be sent an empty Read.
    asked.endpoint.requests.expect_completion(1);
    CHECK(!asked.peer.has_input());
}

DAPPLE_TEST(waits_for_a_read_rtr_and_answers_it) {
    IncomingRequest asked(mpa_request(0x50, 2, hex("8004 4004")));
    asked.accept();
    CHECK_EQUAL(mpa_reply(0x50, 2, hex("8020 4004")), asked.peer.get_mpa_frame());
    settle();
    asked.endpoint.connection.expect_empty();
    asked.peer.put_segment(read_request(1, 0, 1, 0, 0x77, 0x88));
    CHECK_EQUAL(tagged(op::read_response, 0x77, 0x88), asked.peer.get_segment());
    asked.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

DAPPLE_TEST(an_accept_fails_without_the_agreed_rtr) {
    IncomingRequest asked(mpa_request(0x50, 2, write_rtr_words(4, 4)));
    asked.accept();
    asked.peer.get_mpa_frame();
    asked.peer.put_segment(untagged(op::send, 0, 1));
    asked.peer.expect_terminate(0x2007);
    asked.endpoint.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

DAPPLE_TEST(an_accept_does_not_wait_for_ever) {
    Peer acceptor([](Channel& parent) {
        set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "50");
        const Adapter adapter("dapl-tcp");
        const Endpoint endpoint = adapter.endpoint();
        const Listener listener(adapter);
        parent.put(listener.service);
        CHECK_OK(dat_cr_accept(listener.next_request(), endpoint.handle, 0, nullptr));
        endpoint.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    });
    const auto service = acceptor.get<Service>();
    // The request has the same time limit, so it is there before the listener first looks.
    acceptor.stop();
    const RawPeer peer(service);
    peer.put(mpa_request(0x50, 2, write_rtr_words(4, 4)));
    acceptor.resume();
    acceptor.join();
}

DAPPLE_TEST(a_rejection_carries_its_data) {
    const IncomingRequest asked(mpa_request(0x10, 2, hex("0004 0004")));
    Octets reason = ascii("no");
    CHECK_OK(dat_cr_reject(asked.request, reason.size(), reason.data()));
    CHECK_EQUAL(mpa_reply(0x30, 2, hex("0020 0004") + reason), asked.peer.get_mpa_frame());
    asked.peer.expect_end();

    const OutgoingRequest dialled;
    dialled.peer.put(mpa_reply(0x30, 2, hex("0000 0000") + reason));
    CHECK_EQUAL(reason,
                event_data(dialled.endpoint.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED)));
}

DAPPLE_TEST(sends_the_rtr_that_the_responder_chose) {
    const OutgoingRequest by_write;
    // As siw does, it echoes the flag that it does not know.
    by_write.peer.put(mpa_reply(0x54, 2, write_rtr_words(4, 4) + ascii("yes")));
    CHECK_EQUAL(tagged(op::write, 1, 0), by_write.peer.get_segment());
    CHECK_EQUAL(ascii("yes"),
                event_data(by_write.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)));

    const OutgoingRequest by_read;
    by_read.peer.put(mpa_reply(0x50, 2, hex("8001 4001")));
    by_read.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    by_read.endpoint.send({}, 1);
    by_read.peer.answer_probe();
    CHECK_EQUAL(untagged(op::send, 0, 1), by_read.peer.get_segment());
    by_read.peer.answer_probe();
    by_read.endpoint.requests.expect_completion(1);
}

DAPPLE_TEST(takes_a_revision_1_reply) {
    const OutgoingRequest dialled;
    dialled.peer.put(mpa_reply(0x40, 1, ascii("old")));
    CHECK_EQUAL(ascii("old"),
                event_data(dialled.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)));
    dialled.endpoint.send({}, 1);
    CHECK_EQUAL(untagged(op::send, 0, 1), dialled.peer.get_segment());
}

DAPPLE_TEST(an_unusable_reply_is_a_refusal) {
    const std::initializer_list<std::pair<Octets, uint16_t>> cases = {
        {{}, 0},
        {ascii("HTTP/1.1 400 Bad Request\r\n\r\n"), 0},
        {mpa_reply(0xd0, 2, write_rtr_words(4, 4)), 0},
        {mpa_reply(0x50, 2, write_rtr_words(4, 33)), 0x2006},
        {mpa_reply(0x50, 2, hex("c004 0004")), 0x2007},
    };
    for (const auto& [reply, code] : cases) {
        const Context context("reply ", reply);
        OutgoingRequest dialled;
        dialled.peer.put(reply);
        if (reply.empty()) dialled.peer = RawPeer();
        if (code != 0) dialled.peer.expect_terminate(code);
        dialled.endpoint.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    }
}

DAPPLE_TEST(a_later_dapple_is_spoken_to_in_this_version) {
    const OutgoingRequest dialled;
    dialled.peer.put(mpa_reply(0x52, 2, write_rtr_words(32, 32)));
    CHECK_EQUAL(tagged(op::write, 0, 0xffff'ffff'0001'0002), dialled.peer.get_segment());
    settle();
    dialled.endpoint.connection.expect_empty();
    dialled.peer.put_segment(tagged(op::write, 0, 0xffff'ffff'0001'0009));
    dialled.endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

DAPPLE_TEST(crc_is_asked_for_when_set) {
    set_setting("DAPL_TCP_CRC", "on");
    const IncomingRequest asked(mpa_request(0x00, 1));
    asked.accept();
    CHECK_EQUAL(mpa_reply(0x40, 1), asked.peer.get_mpa_frame());
}

DAPPLE_TEST(foreign_protocols_are_counted_and_never_reach_the_consumer) {
    const Adapter adapter("dapl-tcp");
    const Listener listener(adapter);
    const int descriptors = count_descriptors();
    uint64_t strays = 0;
    for (const Octets& opening : {ascii("GET / HTTP/1.1\r\nHost: a\r\n\r\n"), ascii("x"),
                                  mpa_request(0x80, 1), mpa_request(0, 1, Octets(512))}) {
        const RawPeer peer(listener.service);
        peer.put(opening);
        peer.expect_end();
        await_strays(adapter, ++strays);
    }
    RawPeer(listener.service).put(ascii("MPA ID Req"));
    await_strays(adapter, ++strays);
    RawPeer(listener.service).reset();
    await_strays(adapter, ++strays);
    listener.requests.expect_empty();
    sleep_until([&] { return count_descriptors() == descriptors; }, "their sockets to close");
}

DAPPLE_TEST(silent_connections_delay_nobody) {
    // These timeouts must not expire during the test.
    set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "3600000");
    const Adapter adapter("dapl-tcp");
    const Listener listener(adapter);
    std::vector<RawPeer> peers;
    for (int i = 0; i < 300; ++i) {
        peers.emplace_back(listener.service).put(mpa_request(0, 1, Octets(8)).slice(0, i % 28));
    }
    connect(adapter.endpoint(), listener, adapter.endpoint());
    listener.requests.expect_empty();
}

DAPPLE_TEST(the_oldest_of_too_many_silent_connections_is_dropped) {
    constexpr int limit = 1024;
    require_descriptors(3 * limit);
    set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "3600000");
    const Adapter adapter("dapl-tcp");
    const Listener listener(adapter);
    std::vector<RawPeer> peers;
    peers.reserve(limit + 1);
    for (int i = 0; i <= limit; ++i) peers.emplace_back(listener.service);
    peers[0].expect_end();
    await_strays(adapter, 1);
    CHECK(!peers[1].has_input());
    connect(adapter.endpoint(), listener, adapter.endpoint());
    for (RawPeer& peer : peers) peer.reset();
}

DAPPLE_TEST(silent_connections_are_dropped_in_time) {
    set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "100");
    const Adapter adapter("dapl-tcp");
    const Listener listener(adapter);
    const RawPeer silent(listener.service);
    const RawPeer halfway(listener.service);
    halfway.put(mpa_request(0, 1, Octets(8)).slice(0, 24));
    silent.expect_end();
    halfway.expect_end();
    await_strays(adapter, 2);
}

}  // namespace dapple::test::iwarp
