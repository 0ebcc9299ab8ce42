// What the link writes, against bytes worked out from the RFCs.
#include "provider/soft/iwarp/mpa.hpp"
#include "tests/iwarp/octets.hpp"
#include "tests/support/test.hpp"

namespace dapple::test::iwarp {
namespace {

using namespace soft;
using namespace soft::iwarp;

template <typename Put, typename... Arguments>
Octets written(Put put, const Arguments&... arguments) {
    std::array<std::byte, 512> room{};
    room.fill(std::byte{0xee});
    return copy_of(room.data(), put(room.data(), arguments...));
}

Octets crc_field(const Octets& octets) {
    Crc sum;
    sum.add(octets.data(), octets.size() / 2);
    sum.add(octets.data() + octets.size() / 2, octets.size() - octets.size() / 2);
    const uint32_t field = sum.field();
    return copy_of(&field, &field + 1);
}

// Feeds the frame to the reader a byte at a time, and returns the reader's final state.
MpaFrameReader::State read_slowly(MpaFrameReader& reader, const Octets& frame) {
    auto state = MpaFrameReader::State::incomplete;
    for (size_t i = 0; i < frame.size() && state == MpaFrameReader::State::incomplete; ++i) {
        reader.room()[0] = std::byte{frame[i]};
        state = reader.advance(1);
    }
    return state;
}

MpaFrame mpa_frame_in(Role sender, const Octets& frame) {
    MpaFrameReader reader(sender);
    CHECK_EQUAL(MpaFrameReader::State::complete, read_slowly(reader, frame));
    return reader.mpa_frame();
}

Octets reply_to(const Octets& request, bool want_crc = false) {
    return written(put_mpa_frame, make_reply(mpa_frame_in(Role::initiator, request), want_crc),
                   Bytes());
}

}  // namespace

// RFC 3720 appendix B.4.
DAPPLE_TEST(crc_matches_the_published_examples) {
    Octets ascending(32);
    for (uint8_t i = 0; i < 32; ++i) ascending[i] = i;
    CHECK_EQUAL(hex("aa36918a"), crc_field(Octets(32, 0)));
    CHECK_EQUAL(hex("43aba862"), crc_field(Octets(32, 0xff)));
    CHECK_EQUAL(hex("4e79dd46"), crc_field(ascending));
    CHECK_EQUAL(0x46dd794eU, crc32c(ascending));
}

DAPPLE_TEST(headers_follow_the_figures) {
    CHECK_EQUAL(hex("0013 c140 11223344 0102030405060708"),
                written(put_header, Header{Op::write, true, 5, 0x11223344, 0x0102030405060708}));
    CHECK_EQUAL(hex("010e 8142 00000007 0000000000010000"),
                written(put_header, Header{Op::read_response, false, 256, 7, 0x10000}));
    CHECK_EQUAL(hex("0015 0144 0000beef 00000000 00000009 00000400"),
                written(put_header, Header{Op::send_invalidate, false, 3, 0xbeef, 1024, 9}));
    CHECK_EQUAL(3, static_cast<int>(send_op({.type = FrameType::send})));
    CHECK_EQUAL(4, static_cast<int>(send_op({.type = FrameType::send, .invalidates = true})));
    CHECK_EQUAL(5, static_cast<int>(send_op({.type = FrameType::send, .solicited = true})));
    CHECK_EQUAL(6, static_cast<int>(
                       send_op({.type = FrameType::send, .solicited = true, .invalidates = true})));
}

DAPPLE_TEST(payloads_are_padded_with_zeros_and_summed) {
    for (uint32_t size = 0; size < 9; ++size) {
        for (const bool crc : {false, true}) {
            const Octets payload(size, 0x5a);
            const auto put = [&](std::byte* out) {
                FieldWriter body(put_header(out, {.op = Op::send, .payload = size, .msn = 1}));
                return seal(out, body.put(payload.bytes()).end(), crc);
            };
            CHECK_EQUAL(fpdu(untagged(op::send, 0, 1, payload), crc), written(put));
        }
    }
}

DAPPLE_TEST(requests_and_responses_follow_the_figures) {
    Frame frame{.type = FrameType::read,
                .length = 0x1000,
                .key = 0xaabbccdd,
                .immediate = 0x01020304,
                .address = 0x1122334455667788,
                .operand = 5,
                .swap = 6};
    CHECK_EQUAL(fpdu(hex("4141 00000000 00000001 00000002 00000000"
                         "00000002 0000000000000000 00001000 aabbccdd 1122334455667788")),
                written(put_read_request, frame, 2U, true));
    CHECK_EQUAL(fpdu(hex("4148 00000000 00000000 00000003 00000000 01020304 00000000")),
                written(put_immediate, frame, 3U, true));
    frame.solicited = true;
    CHECK_EQUAL(0x49, written(put_immediate, frame, 3U, true)[3]);
    frame.type = FrameType::fetch_add;
    CHECK_EQUAL(fpdu(hex("414a 00000000 00000001 00000004 00000000"
                         "00000000 00000004 aabbccdd 1122334455667788"
                         "0000000000000005 0000000000000000 0000000000000000 ffffffffffffffff")),
                written(put_atomic_request, frame, 4U, true));
    frame.type = FrameType::compare_swap;
    CHECK_EQUAL(fpdu(hex("414a 00000000 00000001 00000004 00000000"
                         "00000002 00000004 aabbccdd 1122334455667788"
                         "0000000000000006 ffffffffffffffff 0000000000000005 ffffffffffffffff")),
                written(put_atomic_request, frame, 4U, true));
    CHECK_EQUAL(fpdu(hex("414b 00000000 00000003 00000001 00000000 aabbccdd 0000000000000005")),
                written(put_atomic_response, frame, 1U, true));
}

DAPPLE_TEST(terminate_quotes_the_offending_headers) {
    const Octets start = hex("4147 00000000 00000002 00000001 00000000");
    CHECK_EQUAL(fpdu(start + hex("2002 0000")),
                written(put_terminate, Cause::bad_crc, Bytes(), true));
    const Octets write = fpdu(tagged(op::write, 1, 2, ascii("abcd"))).slice(0, 16);
    CHECK_EQUAL(fpdu(start + hex("1100 c000") + write),
                written(put_terminate, Cause::sink_stag_invalid, write.bytes(), true));
    const Octets read = fpdu(read_request(1, 2, 3, 4)).slice(0, 48);
    CHECK_EQUAL(fpdu(start + hex("0101 e000") + read),
                written(put_terminate, Cause::source_out_of_bounds, read.bytes(), true));
}

DAPPLE_TEST(a_fault_survives_its_terminate_code) {
    for (const Fault fault :
         {Fault::invalid_key, Fault::wrong_zone, Fault::out_of_bounds, Fault::no_privilege,
          Fault::misaligned, Fault::cannot_invalidate, Fault::message_too_long, Fault::no_receive,
          Fault::bad_receive, Fault::protocol, Fault::local}) {
        for (const FrameType type :
             {FrameType::send, FrameType::write, FrameType::read, FrameType::fetch_add}) {
            CHECK_EQUAL(fault, fault_of(cause_of(fault, type)));
        }
    }
}

DAPPLE_TEST(notices_are_as_the_manual_says) {
    CHECK_EQUAL(fpdu(hex("c140 00000000 ffffffff 0001 0002")), written(put_hello, true));
    CHECK_EQUAL(fpdu(hex("c140 00000000 ffffffff 0004 0000 1234 0000 0102030405060708")),
                written(put_nudge_address, NudgeAddress{0x1234, 0x0102030405060708}, true));
    CHECK_EQUAL(fpdu(hex("c140 00000000 ffffffff 0002 0000 00000007 00000009")),
                written(put_ack, Ack{7, 9}, true));
    CHECK_EQUAL(fpdu(hex("c140 00000000 ffffffff 0003 0000 00000007 00000009 0000000b 00000001")),
                written(put_status, Ack{7, 9}, ControlState{.wanted = 11, .closing = true}, true));
}

DAPPLE_TEST(request_asks_for_peer_to_peer_with_either_rtr) {
    CHECK_EQUAL(ascii("MPA ID Req Frame") + hex("54 02 0006 8020 c020") + ascii("hi"),
                written(put_mpa_frame, make_request(true), ascii("hi").bytes()));
    CHECK_EQUAL(0x14, written(put_mpa_frame, make_request(false), Bytes())[16]);
}

DAPPLE_TEST(reply_suits_each_kind_of_initiator) {
    // Dapple; siw; an adapter that offers only a Read; one that offers only a Send; revision 1.
    CHECK_EQUAL(mpa_reply(0x12, 2, hex("8020 8020")),
                reply_to(mpa_request(0x14, 2, hex("8020 c020"))));
    CHECK_EQUAL(mpa_reply(0x10, 2, hex("0020 0004")),
                reply_to(mpa_request(0x10, 2, hex("0004 0008"))));
    CHECK_EQUAL(mpa_reply(0x50, 2, hex("8020 4020")),
                reply_to(mpa_request(0x50, 2, hex("8080 4080"))));
    CHECK_EQUAL(mpa_reply(0x10, 2, hex("8020 8001")),
                reply_to(mpa_request(0x10, 2, hex("c001 0001"))));
    CHECK_EQUAL(mpa_reply(0x40, 1), reply_to(mpa_request(0x00, 1, ascii("data")), true));
    CHECK_EQUAL(mpa_reply(0x10, 2, hex("3fff 3fff")),
                reply_to(mpa_request(0x10, 2, hex("3fff 3fff"))));
}

DAPPLE_TEST(an_echoed_flag_does_not_make_a_dapple) {
    const auto params = [](uint8_t flags) {
        const MpaFrame reply = mpa_frame_in(Role::responder, mpa_reply(flags, 2, hex("8004 8004")));
        return negotiate(Role::initiator, make_request(false), reply);
    };
    CHECK(params(0x12).dapple);
    CHECK(!params(0x14).dapple);
    CHECK(!params(0x16).dapple);
    CHECK(params(0x10).can_probe);
    CHECK(!params(0x14).can_probe);
    CHECK(!params(0x10).crc);
    CHECK(params(0x50).crc);
    CHECK_EQUAL(4, params(0x10).reads_out);
}

DAPPLE_TEST(bad_greetings_are_named) {
    const auto problem = [](const Octets& frame) {
        MpaFrameReader reader(Role::initiator);
        CHECK_EQUAL(MpaFrameReader::State::invalid, read_slowly(reader, frame));
        return reader.problem();
    };
    CHECK_CONTAINS(problem(ascii("G")), "MPA");
    CHECK_CONTAINS(problem(mpa_reply(0, 1)), "MPA");
    CHECK_CONTAINS(problem(mpa_request(0, 3)), "revision");
    CHECK_CONTAINS(problem(mpa_request(0x80, 1)), "markers");
    CHECK_CONTAINS(problem(mpa_request(0x10, 2, hex("0000"))), "IRD");
    CHECK_CONTAINS(problem(mpa_request(0, 1, Octets(249))), "248");
    CHECK_CONTAINS(problem(mpa_request(0x10, 2, Octets(253))), "248");
    CHECK(mpa_frame_in(Role::initiator, mpa_request(0x10, 2, Octets(252))).enhanced);
}

}  // namespace dapple::test::iwarp
