// When a connection breaks, each request ends with the status that it has earned.
#include "tests/isolation/fixtures.hpp"
#include "tests/iwarp/raw_peer.hpp"

namespace dapple::test {

// The target accepts three Reads. The second one's region is freed while the answer to the first
// waits for the stopped initiator.
DAPPLE_IA_TEST(the_read_whose_region_was_freed_is_the_one_that_fails, on_soft) {
    become_ordinary_user();
    set_setting("DAPL_SHM_DIRECT", "off");
    constexpr size_t beyond_any_window = 48 * mib;
    Peer target([](Channel& parent) {
        Side side(parent);
        const Buffer doomed = side.buffer(8);
        parent.put(std::array{side.buffer(beyond_any_window), doomed, side.buffer(8)});
        parent.await();
        CHECK_OK(dat_lmr_free(doomed.lmr));
        parent.notify();
        side.ep.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
        parent.await();
    });
    Peer initiator([&](Channel& parent) {
        Side side(target);
        const auto regions = target.get<std::array<Buffer, 3>>();
        parent.meet();
        parent.await();
        for (size_t i = 0; i < regions.size(); ++i) {
            side.ep.read(side.buffer(regions[i].size), regions[i], i);
        }
        settle();
        parent.notify();
        const DAT_DTO_COMPLETION_STATUS first = side.ep.requests.next_status(0);
        if (first != DAT_DTO_ERR_FLUSHED) CHECK_EQUAL(DAT_DTO_SUCCESS, first);
        side.ep.requests.expect_completion(1, DAT_DTO_ERR_REMOTE_ACCESS);
        side.ep.requests.expect_completion(2, DAT_DTO_ERR_FLUSHED);
        side.ep.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    });
    initiator.meet();
    target.stop();
    initiator.meet();
    initiator.stop();
    target.resume();
    settle(std::chrono::milliseconds(100));
    target.meet();
    initiator.resume();
    initiator.join();
    target.notify();
}

// An answer confirms the requests before it, but only once its CRC has proved it genuine.
DAPPLE_TEST(a_read_response_with_a_bad_crc_completes_no_earlier_request) {
    using namespace iwarp;
    become_ordinary_user();
    Adapter adapter("dapl-tcp");
    const ForeignConnection link(adapter);
    constexpr size_t send_count = 3;
    const Buffer in = adapter.buffer(40'000);
    for (size_t i = 0; i < send_count; ++i) link.endpoint.send({}, i);
    link.endpoint.post({Op::read, in, {0x10000, 40'000, 0x42}, send_count});

    // The endpoint may put empty Reads among the Sends, whose answers rightly confirm those before.
    size_t sends = 0;
    size_t confirmed = 0;
    Octets answers;
    for (bool damaged = false; !damaged;) {
        const Octets segment = link.peer.get_segment();
        if ((segment.at(1) & 0xf) != op::read_request) {
            ++sends;
            continue;
        }
        const Octets payload(segment.number(30, 4));
        answers = std::move(answers) + fpdu(tagged(op::read_response, segment.number(18, 4),
                                                   segment.number(22, 8), payload));
        damaged = !payload.empty();
        if (!damaged) confirmed = sends;
    }
    CHECK(confirmed < send_count);
    answers.back() ^= 1;
    // The frame comes in two parts, so that the link places the first before it has the CRC.
    const size_t first_part = answers.size() - in.size / 2;
    link.peer.put(answers.slice(0, first_part));
    settle();
    link.peer.put(answers.slice(first_part, answers.size() - first_part));

    CHECK_EQUAL(confirmed, drain_in_order(link.endpoint.requests, send_count + 1));
    link.endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    CHECK_EQUAL(1, counter(adapter.ia, "crc_errors"));
}

}  // namespace dapple::test
