// A peer that violates the protocol gets a Terminate with the cause, and loses only its connection.
#include "tests/iwarp/raw_peer.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test::iwarp {
namespace {

// An IA with a second, healthy connection, which must survive every violation.
class LocalHost {
public:
    LocalHost() { connect(client_, adapter, server_); }

    // Sends the FPDU on a new connection. Returns what the Terminate quotes.
    Octets expect_terminate(const Octets& frame, uint16_t code, Where where = {}) {
        const ForeignConnection link(adapter, 8, where);
        link.endpoint.receive(inbox, 1, where);
        link.peer.put(frame, where);
        const Octets payload = link.peer.expect_terminate(code, where);
        constexpr uint16_t message_too_long = 0x1205;
        link.endpoint.receives.expect_completion(
            1, code == message_too_long ? DAT_DTO_ERR_LOCAL_LENGTH : DAT_DTO_ERR_FLUSHED, where);
        link.endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN, where);
        expect_healthy(where);
        return payload.slice(2, payload.size() - 2);
    }

    void expect_healthy(Where where = {}) const {
        server_.receive({}, 1, where);
        client_.perform({}, where);
        server_.receives.expect_completion(1, DAT_DTO_SUCCESS, where);
    }

    Adapter adapter{"dapl-tcp"};
    Buffer inbox = adapter.buffer(20'000);

private:
    Endpoint client_ = adapter.endpoint();
    Endpoint server_ = adapter.endpoint();
};

}  // namespace

DAPPLE_TEST(each_refused_access_has_its_code) {
    LocalHost host;
    const Buffer open = host.adapter.buffer(64);
    const uint64_t at = address_of(open);
    DAT_PZ_HANDLE other_zone = DAT_HANDLE_NULL;
    CHECK_OK(dat_pz_create(host.adapter.ia, &other_zone));
    const uint32_t foreign =
        host.adapter.register_memory(open, all_privileges, other_zone).rmr_context;
    const uint32_t read_only =
        host.adapter.register_memory(open, DAT_MEM_PRIV_READ_FLAG).rmr_context;
    const uint32_t write_only =
        host.adapter.register_memory(open, DAT_MEM_PRIV_WRITE_FLAG).rmr_context;
    const Octets data = ascii("12345678");

    const Octets write = fpdu(tagged(op::write, 0, at, data));
    CHECK_EQUAL(hex("c000") + write.slice(0, 16), host.expect_terminate(write, 0x1100));
    host.expect_terminate(fpdu(tagged(op::write, open.rmr_context, at + 57, data)), 0x1101);
    host.expect_terminate(fpdu(tagged(op::write, open.rmr_context, UINT64_MAX - 3, data)), 0x1101);
    host.expect_terminate(fpdu(tagged(op::write, foreign, at, data)), 0x1102);
    host.expect_terminate(fpdu(tagged(op::write, read_only, at, data)), 0x0102);

    const Octets read = fpdu(read_request(1, 8, 0, at));
    CHECK_EQUAL(hex("e000") + read.slice(0, 48), host.expect_terminate(read, 0x0100));
    host.expect_terminate(fpdu(read_request(1, 65, open.rmr_context, at)), 0x0101);
    host.expect_terminate(fpdu(read_request(1, 8, write_only, at)), 0x0102);
    host.expect_terminate(fpdu(read_request(1, 8, foreign, at)), 0x0103);
    host.expect_terminate(fpdu(fetch_add(1, 1, open.rmr_context, at + 4, 1)), 0x0207);

    open.expect_clear();
    CHECK_EQUAL(10, counter(host.adapter.ia, "access_violations"));
}

DAPPLE_TEST(each_refused_send_has_its_code) {
    LocalHost host;
    host.expect_terminate(fpdu(untagged(op::send, 0, 1, Octets(host.inbox.size + 1))), 0x1205);
    host.expect_terminate(
        fpdu(untagged(op::send_invalidate, 0, 1, {}, 0, true, host.inbox.rmr_context)), 0x0109);
}

DAPPLE_TEST(each_malformed_frame_has_its_code_and_is_counted) {
    LocalHost host;
    const Capture log(2);
    host.expect_terminate(fpdu(hex("4243") + Octets(16)), 0x1206);
    host.expect_terminate(fpdu(hex("c240") + Octets(12)), 0x1104);
    host.expect_terminate(fpdu(hex("4183") + Octets(16)), 0x0205);
    host.expect_terminate(fpdu(untagged(15, 0, 1)), 0x0206);
    host.expect_terminate(fpdu(tagged(op::read_response, 1, 0)), 0x0206);
    host.expect_terminate(fpdu(untagged(op::send, 2, 1)), 0x1201);
    host.expect_terminate(fpdu(untagged(op::send, 0, 7)), 0x1203);
    host.expect_terminate(fpdu(untagged(op::send, 0, 1, {}, 4)), 0x1204);
    CHECK_EQUAL(8, counter(host.adapter.ia, "malformed_frames"));
    CHECK_EQUAL(0, counter(host.adapter.ia, "crc_errors"));
    CHECK_CONTAINS(log.text(), "wrong message sequence number");
}

DAPPLE_TEST(a_bad_crc_keeps_the_end_from_landing) {
    LocalHost host;
    const Buffer target = host.adapter.buffer(host.inbox.size);
    const Octets data(target.size, 0x77);
    for (const Octets& segment :
         {untagged(op::send, 0, 1, data),
          tagged(op::write, target.rmr_context, address_of(target), data)}) {
        Octets frame = fpdu(segment);
        frame[100] ^= 1;
        host.expect_terminate(frame, 0x2002);
    }
    host.inbox.slice(host.inbox.size - 8, 8).expect_clear();
    target.expect_clear();
    CHECK_EQUAL(2, counter(host.adapter.ia, "crc_errors"));
}

DAPPLE_TEST(noise_breaks_only_its_own_connection) {
    LocalHost host;
    Random random(1);
    for (int round = 0; round < 30; ++round) {
        const ForeignConnection link(host.adapter);
        Octets noise(4000);
        for (uint8_t& octet : noise) octet = random.next();
        noise[0] = 0;  // so that the first FPDU is complete, whatever it is
        link.peer.put(noise);
        link.endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
        host.expect_healthy();
    }
}

// A plain close() with input unread would reset the connection and drop all that was waiting.
DAPPLE_TEST(a_terminate_follows_output_that_the_peer_had_not_read) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "3600000");
    Adapter adapter("dapl-tcp");
    adapter.endpoint();  // Its EVDs start the IA's progress threads, which have descriptors.
    const int descriptors = count_descriptors();
    ForeignConnection link(adapter);
    const Buffer source = adapter.buffer(32 * mib);
    link.peer.put_segment(read_request(1, source.size, source.rmr_context, address_of(source)));
    sleep_until([&] { return link.peer.has_input(); }, "the response to begin");
    link.peer.put(fpdu(untagged(op::send, 0, 7)) + Octets(mib));
    link.endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);

    Octets segment;
    do {
        segment = link.peer.get_segment();
    } while (segment.at(1) == (0x40 | op::read_response));
    CHECK_EQUAL(terminate(0x1203).slice(0, 20), segment.slice(0, 20));
    link.peer.expect_end();
    link.peer = RawPeer();
    sleep_until([&] { return count_descriptors() == descriptors; }, "the socket to close");
}

DAPPLE_TEST(a_peer_that_never_reads_holds_no_descriptor_for_long) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "200");
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    const int descriptors = count_descriptors();
    link.endpoint.send(adapter.buffer(32 * mib), 1);
    sleep_until([&] { return link.peer.has_input(); }, "the Send to begin");
    link.endpoint.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    link.endpoint.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    sleep_until([&] { return count_descriptors() < descriptors; }, "the socket to close");
}

}  // namespace dapple::test::iwarp
