// A damaged record in a shared ring breaks its own connection, and no other.
#include <cstring>
#include <fstream>

#include "provider/soft/link.hpp"
#include "provider/soft/shm/segment.hpp"
#include "tests/support/dat.hpp"

namespace dapple::test {
namespace {

namespace shm = soft::shm;

// Both ends map it, and either view will do.
shm::Segment& only_segment() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.find("dapple-link") == std::string::npos) continue;
        return *reinterpret_cast<shm::Segment*>(std::stoul(line, nullptr, 16));
    }
    fail("no shared ring is mapped");
}

struct Record {
    uint8_t kind;
    uint32_t length = 0;
    uint32_t bulk_offset = 0;
    uint32_t executed = 0;
    uint8_t flags = shm::flag::first | shm::flag::last;
};

constexpr auto send = static_cast<uint8_t>(soft::FrameType::send);

void expect_contained(const Record& record) {
    Adapter clients("dapl-shm");
    Adapter servers("dapl-shm");
    const Endpoint client = clients.endpoint();
    const Endpoint server = servers.endpoint();
    connect(client, servers, server);
    shm::Segment& segment = only_segment();
    const Endpoint other_client = clients.endpoint();
    const Endpoint other_server = servers.endpoint();
    connect(other_client, servers, other_server);
    const Buffer untouched = servers.buffer(4 * kib);
    server.receive(untouched, 1);

    // As the client's first record. It comes with no wake-up, so the server polls.
    shm::Slot& slot = segment.slots[0][soft::first_count % shm::slot_count];
    CHECK_EQUAL(0, slot.sequence.load());
    slot.kind = record.kind;
    slot.flags = record.flags;
    slot.length = record.length;
    slot.consumed = soft::first_count;
    slot.ack = {.executed = soft::first_count + record.executed};
    std::memcpy(slot.body.data(), &record.bulk_offset, sizeof record.bulk_offset);
    slot.sequence = shm::sequence_of(soft::first_count);

    server.receives.polling().expect_completion(1, DAT_DTO_ERR_FLUSHED);
    server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    client.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    untouched.expect_clear();
    CHECK_EQUAL(1, counter(servers.ia, "malformed_frames"));
    CHECK_EQUAL(0, counter(clients.ia, "malformed_frames"));

    const Buffer in = servers.buffer(kib);
    other_server.receive(in, 2);
    other_client.send(clients.buffer(kib).fill(7), 3);
    other_server.receives.expect_completion(2);
    other_client.requests.expect_completion(3);
    in.expect_pattern(7);
}

DAPPLE_TEST(a_record_of_no_known_kind) { expect_contained({.kind = 0x7f}); }

DAPPLE_TEST(a_payload_that_ends_beyond_the_bulk_area) {
    expect_contained({.kind = send, .length = kib, .bulk_offset = shm::bulk_size - kib + 1});
}

DAPPLE_TEST(a_payload_whose_end_wraps_round) {
    expect_contained({.kind = send, .length = kib, .bulk_offset = UINT32_MAX - 8});
}

DAPPLE_TEST(a_split_copy_that_was_never_offered) {
    expect_contained({.kind = send, .length = mib, .flags = shm::flag::split});
}

DAPPLE_TEST(a_write_that_claims_to_be_placed) {
    expect_contained({.kind = static_cast<uint8_t>(soft::FrameType::write),
                      .length = 8,
                      .flags = shm::flag::placed});
}

DAPPLE_TEST(a_response_to_no_request) {
    expect_contained({.kind = static_cast<uint8_t>(soft::FrameType::read_response), .length = 8});
}

DAPPLE_TEST(an_acknowledgement_of_no_request) {
    expect_contained({.kind = send, .length = 8, .executed = 1});
}

}  // namespace
}  // namespace dapple::test
