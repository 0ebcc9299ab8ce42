// Steps and sizes that many tests share.
#include "tests/support/scenario.hpp"

#include <algorithm>
#include <cstdlib>

namespace dapple::test {
namespace {

constexpr size_t message_size = 100;
constexpr uint64_t message_cookie = 0xec40;

}  // namespace

size_t bulk_size() { return slowdown() > 1 ? 512 * kib : 12 * mib; }

size_t rounds(size_t count) { return slowdown() > 1 ? std::max<size_t>(2, count / 10) : count; }

bool is_iwarp_device(const Adapter& adapter) {
    return !adapter.is_soft() && !adapter.supports(Op::write_immediate);
}

void set_setting(const char* name, const char* value) { CHECK(setenv(name, value, 1) == 0); }

void exchange(Adapter& a, const Endpoint& client, Adapter& b, const Endpoint& server, Where where) {
    const auto send_checked = [&](Adapter& from, const Endpoint& sender, Adapter& to,
                                  const Endpoint& receiver) {
        const Buffer in = to.buffer(message_size);
        receiver.receive(in, message_cookie, where);
        sender.perform({Op::send, from.buffer(message_size).fill(1), {}, message_cookie}, where);
        receiver.receives.expect_completion(message_cookie, DAT_DTO_SUCCESS, where);
        in.expect_pattern(1, 0, where);
    };
    send_checked(a, client, b, server);
    send_checked(b, server, a, client);
}

void exchange(Pair& pair, Where where) {
    exchange(pair.a, pair.client, pair.b, pair.server, where);
}

void exchange(Channel& other, Adapter& adapter, const Endpoint& endpoint, Where where) {
    const Buffer in = adapter.buffer(message_size);
    endpoint.receive(in, message_cookie, where);
    other.meet(where);
    endpoint.perform({Op::send, adapter.buffer(message_size).fill(1), {}, message_cookie}, where);
    endpoint.receives.expect_completion(message_cookie, DAT_DTO_SUCCESS, where);
    in.expect_pattern(1, 0, where);
    other.meet(where);
}

size_t drain_in_order(const Evd& evd, size_t count, Where where) {
    size_t successes = 0;
    for (size_t i = 0; i < count; ++i) {
        const DAT_DTO_COMPLETION_STATUS status = evd.next_status(i, where);
        if (successes < i && status != DAT_DTO_ERR_FLUSHED) {
            fail(text("post ", i, " ended in ", status, " after post ", successes, " failed"),
                 where);
        }
        if (status == DAT_DTO_SUCCESS) ++successes;
    }
    return successes;
}

void expect_successes(const Evd& evd, size_t count, Where where) {
    for (size_t i = 0; i < count; ++i) evd.expect_completion(i, DAT_DTO_SUCCESS, where);
}

void expect_flushes(const Evd& evd, size_t count, Where where) {
    for (size_t i = 0; i < count; ++i) evd.expect_completion(i, DAT_DTO_ERR_FLUSHED, where);
}

void expect_no_events(const Endpoint& endpoint, Where where) {
    endpoint.receives.expect_empty(where);
    endpoint.requests.expect_empty(where);
    endpoint.connection.expect_empty(where);
}

Poller::Poller(Evd quiet, bool enabled)
    : polling_(enabled), thread_([this, quiet] {
          for (unsigned polls = 1; polling_; ++polls) {
              quiet.expect_empty();
              if (polls % 256 == 0) std::this_thread::yield();
          }
      }) {}

uint64_t Random::next() {
    uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

uint64_t choose_seed() {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    return count_from_environment("DAPPLE_TEST_SEED",
                                  Random(static_cast<uint64_t>(now)).below(1'000'000'000));
}

void busy_wait(std::chrono::microseconds time) {
    const Deadline deadline(time);
    while (!deadline.passed()) continue;
}

}  // namespace dapple::test
