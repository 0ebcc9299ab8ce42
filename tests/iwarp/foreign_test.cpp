// An established connection with a peer that speaks only the standard.
#include "tests/iwarp/raw_peer.hpp"
#include "tests/support/paused_progress.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test::iwarp {
namespace {

// Reads one tagged message, whose FPDUs must be no longer than `longest`.
Octets get_tagged(const RawPeer& peer, uint8_t opcode, uint32_t stag, uint64_t offset,
                  size_t longest = 64768) {
    Octets message;
    for (bool last = false; !last;) {
        const Octets segment = peer.get_segment();
        last = (segment.at(0) & 0x40) != 0;
        CHECK_EQUAL(tagged(opcode, stag, offset + message.size(), {}, last), segment.slice(0, 14));
        CHECK_AT_MOST(longest, fpdu(segment, false).size());
        if (last && !message.empty()) CHECK(segment.size() >= 14 + 8);
        message = std::move(message) + segment.slice(14, segment.size() - 14);
    }
    return message;
}

Request request_to(Op op, const Buffer& local, uint64_t cookie) {
    const DAT_RMR_TRIPLET remote{.virtual_address = 0x10000,
                                 .segment_length = static_cast<uint32_t>(local.size),
                                 .rmr_context = 0x42};
    return {.op = op, .local = local, .remote = remote, .cookie = cookie};
}

}  // namespace

DAPPLE_TEST(serves_a_foreign_peers_requests) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    const Buffer source = adapter.buffer(150'001).fill(1);
    const Buffer target = adapter.buffer(source.size);
    const Buffer in = adapter.buffer(source.size);
    link.endpoint.receive(in, 1);

    constexpr size_t step = 60'001;
    for (const bool is_write : {true, false}) {
        for (size_t at = 0; at < source.size; at += step) {
            const Octets part = contents(source.slice(at, std::min(step, source.size - at)));
            const bool last = at + step >= source.size;
            link.peer.put_segment(is_write ? tagged(op::write, target.rmr_context,
                                                    address_of(target) + at, part, last)
                                           : untagged(op::send_solicited, 0, 1, part, at, last));
        }
    }
    CHECK_EQUAL(source.size, dto(link.endpoint.receives.expect_completion(1)).transfered_length);
    in.expect_pattern(1);
    target.expect_pattern(1);

    link.peer.put_segment(
        read_request(1, target.size, target.rmr_context, address_of(target), 7, 9));
    CHECK_EQUAL(contents(source), get_tagged(link.peer, op::read_response, 7, 9));
    // The key of an empty Read is not checked.
    link.peer.put_segment(read_request(2, 0, 1, 0, 7, 9));
    CHECK_EQUAL(tagged(op::read_response, 7, 9), link.peer.get_segment());
}

DAPPLE_TEST(serves_rfc_7306_to_a_foreign_peer_that_uses_it) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    const Buffer word = adapter.buffer(8);
    word.set_word(40);
    link.peer.put_segment(fetch_add(1, 0xabcd, word.rmr_context, address_of(word), 2));
    CHECK_EQUAL(untagged(op::atomic_response, 3, 1, hex("0000abcd 0000000000000028")),
                link.peer.get_segment());
    CHECK_EQUAL(42, word.word());

    link.endpoint.receive({}, 1);
    link.peer.put_segment(tagged(op::write, word.rmr_context, address_of(word), ascii("12345678")));
    link.peer.put_segment(untagged(op::immediate, 0, 1, hex("01020304 00000000")));
    CHECK_EQUAL(0x01020304,
                extension_data(link.endpoint.receives.expect_completion(1)).val.immed.data);
    CHECK_EQUAL(ascii("12345678"), contents(word));
}

DAPPLE_TEST(a_foreign_peer_may_interleave_a_send_a_write_and_a_read_response) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    constexpr size_t part = 5000;
    const Buffer source = adapter.buffer(3 * part).fill(1);
    const Buffer received = adapter.buffer(source.size);
    const Buffer written = adapter.buffer(source.size);
    const Buffer fetched = adapter.buffer(source.size);
    link.endpoint.receive(received, 1);
    link.endpoint.receive({}, 2);
    link.endpoint.post(request_to(Op::read, fetched, 3));
    link.peer.get_segment();

    for (size_t at = 0; at < source.size; at += part) {
        const Octets bytes = contents(source.slice(at, part));
        const bool last = at + part == source.size;
        link.peer.put_segment(untagged(op::send, 0, 1, bytes, at, last));
        link.peer.put_segment(
            tagged(op::write, written.rmr_context, address_of(written) + at, bytes, last));
        link.peer.put_segment(tagged(op::read_response, 1, at, bytes, last));
    }
    link.peer.put_segment(untagged(op::immediate, 0, 2, Octets(8)));
    for (const uint64_t cookie : {1, 2}) {
        CHECK_EQUAL(source.size,
                    dto(link.endpoint.receives.expect_completion(cookie)).transfered_length);
    }
    link.endpoint.requests.expect_completion(3);
    for (const Buffer& each : {received, written, fetched}) each.expect_pattern(1);
}

// Chelsio's adapters refuse STag 0 at any length.
DAPPLE_TEST(an_empty_write_or_read_never_names_stag_0) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    link.endpoint.post({.op = Op::read});
    CHECK_EQUAL(read_request(1, 0, 1, 0, 1, 0), link.peer.get_segment());
    link.peer.put_segment(tagged(op::read_response, 1, 0));
    link.endpoint.post({.op = Op::write});
    CHECK_EQUAL(tagged(op::write, 1, 0), link.peer.get_segment());
}

DAPPLE_TEST(fpdus_fit_a_foreign_peers_segments) {
    Adapter adapter("dapl-tcp");
    const Endpoint endpoint = adapter.endpoint();
    const RawListener listener(1000);
    start_connect(endpoint, listener.service);
    const RawPeer peer = listener.accept();
    peer.get_mpa_frame();
    peer.put(mpa_reply(0x50, 2, hex("0004 0004")));
    endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

    // Every way that the end can fall near a boundary, and more than the socket holds.
    std::vector<size_t> sizes = {6 * mib};
    for (size_t size = 940; size < 1000; ++size) sizes.insert(sizes.end(), {size, size + 9640});
    const Buffer source = adapter.buffer(sizes[0]).fill(3);
    for (const size_t size : sizes) {
        const Context context("size ", size);
        Request write = request_to(Op::write, source.first(size), size);
        write.local = {source.first(7), source.slice(7, 0), source.slice(7, size - 7)};
        endpoint.post(write);
        CHECK_EQUAL(contents(source.first(size)), get_tagged(peer, op::write, 0x42, 0x10000, 1000));
        peer.answer_probe();
        endpoint.requests.expect_completion(size);
    }
}

DAPPLE_TEST(a_request_completes_when_the_read_behind_it_is_answered) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    link.endpoint.send({}, 1);
    CHECK_EQUAL(untagged(op::send, 0, 1), link.peer.get_segment());
    link.endpoint.send({}, 2);
    settle();
    link.endpoint.requests.expect_empty();
    link.peer.answer_probe();
    link.endpoint.requests.expect_completion(1);

    CHECK_EQUAL(untagged(op::send, 0, 2), link.peer.get_segment());
    link.endpoint.requests.expect_empty();
    link.peer.answer_probe();
    link.endpoint.requests.expect_completion(2);
}

// The close is held up by a probe that is never answered. The peer's Write completes nothing here.
DAPPLE_TEST(a_graceful_disconnect_gets_more_time_while_bytes_arrive) {
    constexpr std::chrono::milliseconds limit{100};
    set_setting("DAPL_CLOSE_TIMEOUT_MS", text(limit.count()).c_str());
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    const Buffer word = adapter.buffer(8);
    link.endpoint.send({}, 1);
    // The time limit cannot expire while the progress thread is paused.
    std::optional<PausedProgress> paused(std::in_place);
    const Deadline second_period(2 * limit);
    link.endpoint.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    link.peer.put_segment(tagged(op::write, word.rmr_context, address_of(word), ascii("12345678")));
    sleep_until(
        [&] {
            link.endpoint.requests.expect_empty();
            return word.word() != 0;
        },
        "the Write");
    paused.reset();
    link.endpoint.connection.expect_end();
    CHECK(second_period.passed());
    link.endpoint.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

DAPPLE_TEST(a_foreign_peers_ird_is_respected) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter, 2);
    const Buffer in = adapter.buffer(5);
    for (size_t i = 0; i < in.size; ++i) link.endpoint.post(request_to(Op::read, in.slot(i, 1), i));

    const auto expect_request = [&](uint32_t msn) {
        CHECK_EQUAL(read_request(msn, 1, 0x42, 0x10000, msn, 0), link.peer.get_segment());
    };
    expect_request(1);
    for (uint8_t msn = 1; msn <= in.size; ++msn) {
        if (msn < in.size) expect_request(msn + 1);
        settle();
        CHECK(!link.peer.has_input());
        link.peer.put_segment(tagged(op::read_response, msn, 0, {msn}));
        link.endpoint.requests.expect_completion(msn - 1);
    }
    CHECK_EQUAL(hex("0102030405"), contents(in));
}

DAPPLE_TEST(what_a_foreign_peer_lacks_fails_and_the_connection_lives) {
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter, 0);
    const Buffer word = adapter.buffer(8).fill(1);
    for (const Op op : {Op::fetch_add, Op::compare_swap, Op::write_immediate, Op::read}) {
        const Context context(op);
        CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED, link.endpoint.try_post(request_to(op, word, 1)));
    }
    link.endpoint.send(word, 2);
    link.endpoint.requests.expect_completion(2);
    CHECK_EQUAL(untagged(op::send, 0, 1, contents(word)), link.peer.get_segment());
    CHECK(!link.peer.has_input());
}

DAPPLE_TEST(a_terminate_fails_the_request_with_its_cause) {
    Adapter adapter("dapl-tcp");
    const Buffer source = adapter.buffer(8);
    for (const uint16_t code : {0x1100, 0x1101, 0x1102, 0x0102}) {
        const Context context("code ", code);
        const ForeignConnection link(adapter);
        link.endpoint.post(request_to(Op::write, source, 1));
        link.endpoint.post(request_to(Op::write, source, 2));
        link.peer.put_segment(terminate(code));
        link.endpoint.requests.expect_completion(1, DAT_DTO_ERR_REMOTE_ACCESS);
        link.endpoint.requests.expect_completion(2, DAT_DTO_ERR_FLUSHED);
        link.endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    }
}

DAPPLE_TEST(the_end_of_the_stream_comes_after_all_its_input) {
    Adapter adapter("dapl-tcp");
    const Buffer in = adapter.buffer(2000);
    const Octets second = fpdu(untagged(op::send, 0, 2, Octets(1000, 7)));
    for (const size_t cut : {0, 1, 20, 500, 1023}) {
        for (const bool by_reset : {false, true}) {
            const Context context("cut at ", cut, by_reset ? " by a reset" : "");
            ForeignConnection link(adapter);
            link.endpoint.receive(in.slot(0, 1000), 1);
            link.endpoint.receive(in.slot(1, 1000), 2);
            link.peer.put(fpdu(untagged(op::send, 0, 1, ascii("last"))) + second.slice(0, cut));
            if (by_reset) link.peer.reset();
            link.peer = RawPeer();
            link.endpoint.receives.expect_completion(1);
            link.endpoint.receives.expect_completion(2, DAT_DTO_ERR_FLUSHED);
            link.endpoint.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
            in.slice(1992, 8).expect_clear();
        }
    }
}

}  // namespace dapple::test::iwarp
