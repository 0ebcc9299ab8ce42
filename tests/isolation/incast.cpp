// Many bulk streams into one IA starve neither each other nor its other work.
#include <algorithm>

#include "tests/isolation/fixtures.hpp"

namespace dapple::test {
namespace {

constexpr size_t stream_count = 50;
constexpr size_t message_size = mib;  // each stream has a target of its own
constexpr size_t window = 2;
constexpr int ping_count = 10;

// No stream pauses until every one has advanced and `others_finished` is set.
void run_streams(const std::vector<Endpoint>& streams, const Buffer& source, const Buffer& target,
                 std::atomic<bool>& under_way, const std::atomic<bool>& others_finished) {
    const Evd completions = streams.front().requests;
    for (size_t i = 0; i < window * stream_count; ++i) {
        streams[i % stream_count].write(source, target.slot(i % stream_count, message_size),
                                        i % stream_count);
    }
    under_way = true;
    std::array<size_t, stream_count> completed{};
    const Deadline deadline;
    while (!others_finished || std::ranges::min(completed) <= 2 * window) {
        check(!deadline.passed(), "every stream and the ping-pong advance");
        const auto completion = dto(completions.next());
        CHECK_EQUAL(DAT_DTO_SUCCESS, completion.status);
        const uint64_t index = completion.user_cookie.as_64;
        ++completed.at(index);
        streams[index].write(source, target.slot(index, message_size), index);
    }
    for (size_t i = 0; i < window * stream_count; ++i) {
        CHECK_EQUAL(DAT_DTO_SUCCESS, dto(completions.next()).status);
    }
}

void run_client(Channel& server) {
    Adapter adapter;
    const Endpoint pinging = connect_to(server, adapter.endpoint());
    const Evd completions = adapter.evd(DAT_EVD_DTO_FLAG, window * stream_count);
    std::vector<Endpoint> streams(stream_count);
    for (Endpoint& each : streams) {
        each = connect_to(server, adapter.endpoint({.requests = completions}));
    }
    const auto target = server.get<Buffer>();
    const Buffer source = adapter.buffer(message_size).fill(1);
    std::atomic<bool> under_way = false;
    std::atomic<bool> finished = false;
    Thread streaming([&] { run_streams(streams, source, target, under_way, finished); });
    sleep_until([&] { return under_way.load(); }, "the streams to start");
    for (int i = 0; i < ping_count; ++i) {
        pinging.receive({});
        pinging.perform({});
        pinging.receives.expect_completion(0);
    }
    finished = true;
    streaming.join();
    server.meet();
}

}  // namespace

DAPPLE_IA_TEST(fifty_streams_a_ping_pong_and_registrations_all_advance, on_soft) {
    become_ordinary_user();
    Peer client(run_client);
    Adapter adapter;
    const Endpoint answering = accept_from(client, adapter, adapter.endpoint());
    for (size_t i = 0; i < stream_count; ++i) accept_from(client, adapter, adapter.endpoint());
    const Buffer target = adapter.buffer(stream_count * message_size);
    client.put(target);
    for (int i = 0; i < ping_count; ++i) {
        answering.receive({});
        answering.receives.expect_completion(0);
        CHECK_OK(dat_lmr_free(adapter.buffer(4 * kib).lmr));
        answering.perform({});
    }
    client.meet();
    for (size_t i = 0; i < stream_count; ++i) target.slot(i, message_size).expect_pattern(1);
}

}  // namespace dapple::test
