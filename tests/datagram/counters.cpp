// Counters, by number and by name.
#include <sched.h>
#include <unistd.h>

#include <map>
#include <set>

#include "tests/datagram/station.hpp"
#include "tests/support/os/sandbox.hpp"

namespace dapple::test {
namespace {

using Expected = std::map<int, uint64_t>;
constexpr uint64_t any_count = UINT64_MAX;

// Those that are not named must be zero.
void expect_numbered(DAT_HANDLE object, int all, Expected expected, Where where = {}) {
    std::vector<DAT_UINT64> values(all + 1, UINT64_MAX);
    CHECK_OK(dat_query_counters(object, all, values.data(), 0));
    for (int number = 0; number < all; ++number) {
        if (expected[number] == any_count) continue;
        check_equal(expected[number], values[number], text("counter ", number).c_str(), where);
    }
    CHECK_EQUAL(UINT64_MAX, values.back());
}

uint64_t numbered(DAT_HANDLE object, int number, bool reset = false) {
    std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> values{};
    CHECK_OK(dat_query_counters(object, number, values.data(), reset));
    return values.at(number);
}

std::map<std::string, uint64_t> all_named(DAT_HANDLE object) {
    std::map<std::string, uint64_t> all;
    const char* name = nullptr;
    const char* help = nullptr;
    DAT_UINT64 value = 0;
    for (int i = 0; dapple_counter_at(object, i, &name, &help, &value) == DAT_SUCCESS; ++i) {
        CHECK(all.emplace(name, value).second);
        CHECK(*help != '\0');
    }
    return all;
}

DAPPLE_IA_TEST(a_mixed_workload_gives_exactly_these_counts, has_immediate_data, has_atomics) {
    Pair pair;
    const Buffer near = pair.a.buffer(8 * kib);
    const Buffer far = pair.b.buffer(8 * kib);
    for (uint64_t i = 0; i < 6; ++i) pair.server.receive(far.first(1000), i);

    pair.client.send(near.first(10), 0, suppressed);
    pair.client.write(near.first(300), far.slice(4096, 300), 0, suppressed);
    pair.client.perform({Op::send, {near.first(20), near.slice(100, 500)}});
    pair.client.perform({Op::send});
    const DAT_RMR_TRIPLET target = far.slice(4096, 4096).remote();
    pair.client.perform({Op::write, near.first(4000), target});
    pair.client.perform({Op::write_immediate, near.first(70), target});
    pair.client.perform({Op::read, near.first(2000), target});
    pair.client.perform({Op::fetch_add, near.first(8), target});
    pair.client.perform({Op::fetch_add, near.first(8), target});
    pair.client.perform({Op::compare_swap, near.first(8), target});
    expect_successes(pair.server.receives, 4);
    pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    pair.client.connection.expect_end();
    pair.server.connection.expect_end();
    pair.client.send(near.first(99), 1);
    pair.client.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);

    expect_numbered(pair.client.handle, DCNT_EP_ALL_COUNTERS,
                    {{DCNT_EP_CONNECT, 1},
                     {DCNT_EP_DISCONNECT, 1},
                     {DCNT_EP_POST_SEND, 3},
                     {DCNT_EP_POST_SEND_DATA, 530},
                     {DCNT_EP_POST_WRITE, 2},
                     {DCNT_EP_POST_WRITE_DATA, 4300},
                     {DCNT_EP_POST_WRITE_IMM, 1},
                     {DCNT_EP_POST_WRITE_IMM_DATA, 70},
                     {DCNT_EP_POST_READ, 1},
                     {DCNT_EP_POST_READ_DATA, 2000},
                     {DCNT_EP_POST_FETCH_ADD, 2},
                     {DCNT_EP_POST_CMP_SWAP, 1}});
    expect_numbered(pair.server.handle, DCNT_EP_ALL_COUNTERS,
                    {{DCNT_EP_POST_RECV, 6},
                     {DCNT_EP_POST_RECV_DATA, 6000},
                     {DCNT_EP_RECV, 3},
                     {DCNT_EP_RECV_DATA, 530},
                     {DCNT_EP_RECV_RDMA_IMM, 1},
                     {DCNT_EP_RECV_RDMA_IMM_DATA, 70}});
    CHECK_EQUAL(2, counter(pair.client.handle, "suppressed"));
    CHECK_EQUAL(1, counter(pair.client.handle, "flushed"));
    CHECK_EQUAL(2, counter(pair.server.handle, "flushed"));
    CHECK_EQUAL(0, counter(pair.client.handle, "failed"));

    // An IA keeps the counts of its endpoints, and a new endpoint has none of them.
    CHECK_OK(dat_ep_free(pair.client.handle));
    CHECK_OK(dat_lmr_free(near.lmr));
    CHECK_EQUAL(530, counter(pair.a.ia, "send_bytes"));
    // ucm resends a connection message that the fabric has lost, or whose answer is late.
    const uint64_t repeats = has_ip_address() ? 0 : any_count;
    expect_numbered(pair.a.ia, DCNT_IA_ALL_COUNTERS,
                    {{DCNT_IA_PZ_CREATE, 1},
                     {DCNT_IA_LMR_CREATE, 1},
                     {DCNT_IA_LMR_FREE, 1},
                     {DCNT_IA_EVD_CREATE, 3},
                     {DCNT_IA_EP_CREATE, 1},
                     {DCNT_IA_EP_FREE, 1},
                     {DCNT_IA_CM_REQ_TX, 1},
                     {DCNT_IA_CM_REP_RX, 1},
                     {DCNT_IA_CM_ACTIVE_EST, 1},
                     {DCNT_IA_CM_DREQ_TX, 1},
                     {DCNT_IA_CM_ERR_REQ_RETRY, repeats},
                     {DCNT_IA_CM_ERR_UNEXPECTED, repeats}});
    for (const auto& [name, value] : all_named(pair.a.endpoint().handle)) CHECK_EQUAL(0, value);
    CHECK_EQUAL(1, numbered(pair.b.ia, DCNT_IA_SP_CR_ACCEPTED));
    CHECK_EQUAL(1, numbered(pair.b.ia, DCNT_IA_CM_PASSIVE_EST));
}

DAPPLE_IA_TEST(a_datagrams_header_is_not_payload_and_a_failed_one_is_not_sent, has_datagrams) {
    Station a;
    Station b;
    const DAT_IB_ADDR_HANDLE to_b = resolve(a.ep, b, b.ep).active.address;
    for (int i = 0; i < 2; ++i) expect_delivery(a, a.ep, to_b, b, b.ep);
    Buffer bad = a.buffer(500);
    bad.lmr_context ^= 0x55;
    CHECK_OK(a.ep.try_send_to(to_b, bad, 1));
    // Soft-RoCE reports it as flushed.
    const bool flushed = a.ep.requests.next_status(1) == DAT_DTO_ERR_FLUSHED && !a.is_soft();

    expect_numbered(
        a.ep.handle, DCNT_EP_ALL_COUNTERS,
        {{DCNT_EP_CONNECT, 1}, {DCNT_EP_POST_SEND_UD, 2}, {DCNT_EP_POST_SEND_UD_DATA, 200}});
    expect_numbered(b.ep.handle, DCNT_EP_ALL_COUNTERS,
                    {{DCNT_EP_POST_RECV, 2},
                     {DCNT_EP_POST_RECV_DATA, 280},
                     {DCNT_EP_RECV_UD, 2},
                     {DCNT_EP_RECV_UD_DATA, 200}});
    CHECK_EQUAL(1, counter(a.ep.handle, flushed ? "flushed" : "failed"));
    CHECK_EQUAL(1, numbered(a.ia, DCNT_IA_CM_AH_REQ_TX));
    CHECK_EQUAL(1, numbered(b.ia, DCNT_IA_CM_AH_REQ_RX));
    CHECK_EQUAL(1, numbered(b.ia, DCNT_IA_CM_AH_RESOLVED));
}

DAPPLE_IA_TEST(an_evd_counts_its_dequeues_and_waits) {
    const Adapter adapter;
    const Evd evd = adapter.evd(DAT_EVD_SOFTWARE_FLAG);
    DAT_EVENT event{};
    event.event_number = DAT_SOFTWARE_EVENT;
    for (int i = 0; i < 3; ++i) CHECK_OK(dat_evd_post_se(evd.handle, &event));
    evd.next();
    while (evd.try_dequeue()) {
    }
    CHECK_EQUAL(1, numbered(evd.handle, DCNT_EVD_WAIT));
    CHECK_EQUAL(0, numbered(evd.handle, DCNT_EVD_WAIT_BLOCKED));
    CHECK_EQUAL(3, numbered(evd.handle, DCNT_EVD_DEQUEUE));
    CHECK_EQUAL(2, numbered(evd.handle, DCNT_EVD_DEQUEUE_FOUND));
    CHECK_EQUAL(1, numbered(evd.handle, DCNT_EVD_DEQUEUE_NOT_FOUND));
}

DAPPLE_IA_TEST(everything_starts_at_zero_and_has_a_name) {
    const Adapter adapter;
    CHECK_EQUAL("TRUE", adapter.attribute(DAT_IB_ATTR_COUNTERS));
    expect_numbered(adapter.ia, DCNT_IA_ALL_COUNTERS, {{DCNT_IA_PZ_CREATE, 1}});
    expect_numbered(adapter.async.handle, DCNT_EVD_ALL_COUNTERS, {});
    const auto named = all_named(adapter.ia);
    for (const auto& [name, value] : named) CHECK_EQUAL(name == "pzs_created" ? 1 : 0, value);
    for (const char* name :
         {"send_bytes", "credit_waits", "receive_waits", "wakeups_sent", "ring_placements",
          "direct_placements", "mapped_placements", "retransmissions", "stray_packets",
          "malformed_frames", "crc_errors", "access_violations"}) {
        CHECK(named.contains(name));
    }
}

DAPPLE_IA_TEST(a_reset_zeroes_only_the_numbered_counter_that_was_read) {
    Adapter adapter;
    adapter.buffer(8);
    CHECK_EQUAL(1, numbered(adapter.ia, DCNT_IA_LMR_CREATE, true));
    expect_numbered(adapter.ia, DCNT_IA_ALL_COUNTERS, {{DCNT_IA_PZ_CREATE, 1}});
    adapter.buffer(8);
    CHECK_EQUAL(1, numbered(adapter.ia, DCNT_IA_LMR_CREATE));
    CHECK_EQUAL(2, counter(adapter.ia, "lmrs_created"));

    const Capture errors(STDERR_FILENO);
    CHECK_OK(dat_print_counters(adapter.ia, DCNT_IA_ALL_COUNTERS, 1));
    CHECK_CONTAINS(errors.text(), "DCNT_IA_LMR_CREATE = 1\n");
    expect_numbered(adapter.ia, DCNT_IA_ALL_COUNTERS, {});
}

DAPPLE_IA_TEST(start_and_stop_bracket_a_group) {
    const Adapter adapter;
    const Listener before(adapter);
    CHECK_OK(dat_ib_start_counter(adapter.ia, DCNT_IA_CM));
    const Listener during(adapter);
    CHECK_OK(dat_ib_stop_counter(adapter.ia, DCNT_IA_CM));
    const Listener after(adapter);
    CHECK_EQUAL(1, numbered(adapter.ia, DCNT_IA_CM_LISTEN));
    CHECK_EQUAL(3, numbered(adapter.ia, DCNT_IA_PSP_CREATE));
}

// A software device has no link errors to count, so its files are replaced in a mount namespace.
DAPPLE_IA_TEST(link_and_diagnostic_counters_come_from_sysfs, on_verbs) {
    enter_namespaces(CLONE_NEWNS);
    const Adapter adapter;
    const std::string port = text("/sys/class/infiniband/", adapter.attribute("DAT_IB_DEVICE_NAME"),
                                  "/ports/", adapter.attribute("DAT_IB_PORT_NUMBER"));
    run_command("mount -t tmpfs none " + port + " && cd " + port +
                " && mkdir counters hw_counters");
    const auto set = [&](int value) {
        run_command(text("cd ", port, " && echo ", value, " > counters/port_xmit_discards && echo ",
                         2 * value, " > hw_counters/retry_exceeded_err"));
    };
    set(100);
    CHECK_EQUAL(0, numbered(adapter.ia, DCNT_IA_LNK_ERR_XMT_DISCARDS));
    for (const auto group : {DCNT_IA_LNK, DCNT_IA_DIAG}) {
        CHECK_OK(dat_ib_start_counter(adapter.ia, group));
    }
    set(103);
    CHECK_OK(dat_ib_stop_counter(adapter.ia, DCNT_IA_LNK));
    set(110);
    expect_numbered(adapter.ia, DCNT_IA_ALL_COUNTERS,
                    {{DCNT_IA_PZ_CREATE, 1},
                     {DCNT_IA_LNK_ERR_XMT_DISCARDS, 3},
                     {DCNT_IA_DIAG_ERR_SQ_TREE, 20}});
}

DAPPLE_IA_TEST(a_setting_prints_those_that_are_not_zero_at_close) {
    const Capture errors(STDERR_FILENO);
    Adapter().close();
    CHECK_EQUAL("", errors.text());
    set_setting("DAPL_PRINT_COUNTERS", "on");
    Adapter().close();
    CHECK_CONTAINS(errors.text(), "pzs_created = 1\n");
    CHECK_EQUAL(std::string::npos, errors.text().find("= 0"));
}

DAPPLE_IA_TEST(bad_arguments_are_refused) {
    const Adapter adapter;
    DAT_UINT64 value = 0;
    constexpr auto invalid = DAT_INVALID_PARAMETER;
    CHECK_RETURNS(invalid, dat_query_counters(adapter.ia, -1, &value, 0));
    CHECK_RETURNS(invalid, dat_query_counters(adapter.ia, DCNT_IA_ALL_COUNTERS + 1, &value, 0));
    CHECK_RETURNS(invalid, dat_query_counters(adapter.ia, 0, nullptr, 0));
    CHECK_RETURNS(invalid, dat_ib_start_counter(adapter.ia, 3));
    CHECK_RETURNS(invalid, dapple_counter(adapter.ia, "no such counter", &value));
    CHECK_RETURNS(invalid, dapple_counter(adapter.ia, nullptr, &value));
    CHECK_RETURNS(invalid, dapple_counter_at(adapter.ia, -1, nullptr, nullptr, &value));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_query_counters(adapter.pz, 0, &value, 0));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ib_stop_counter(adapter.async.handle, DCNT_IA_CM));
}

}  // namespace
}  // namespace dapple::test
