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

shm::Record record_of(soft::Verb verb, uint32_t length) {
    shm::Record record{};
    record.kind = static_cast<uint8_t>(verb);
    record.flags = shm::flag::last;
    record.length = length;
    return record;
}

void expect_contained(const shm::Record& record, uint32_t bulk_offset = 0) {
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
    shm::Slot& slot = segment.slots[0][0];
    CHECK_EQUAL(0, slot.sequence.load());
    slot.record = record;
    std::memcpy(slot.body.data(), &bulk_offset, sizeof bulk_offset);
    slot.sequence = 1;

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

DAPPLE_TEST(a_record_of_no_known_kind) {
    shm::Record record{};
    record.kind = 0x7f;
    expect_contained(record);
}

DAPPLE_TEST(a_payload_that_ends_beyond_the_bulk_area) {
    expect_contained(record_of(soft::Verb::send, kib), shm::bulk_size - kib + 1);
}

DAPPLE_TEST(a_payload_whose_end_wraps_round) {
    expect_contained(record_of(soft::Verb::send, kib), UINT32_MAX - 8);
}

DAPPLE_TEST(a_response_to_no_request) { expect_contained(record_of(soft::Verb::read_response, 8)); }

DAPPLE_TEST(an_acknowledgement_of_no_request) {
    shm::Record record = record_of(soft::Verb::send, 8);
    record.executed = 1;
    expect_contained(record);
}

}  // namespace
}  // namespace dapple::test
