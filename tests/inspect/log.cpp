// What log lines say of a fault, how repeats are folded, and the counters printed at exit.
#include "dat/common/log_repeats.hpp"
#include "tests/inspect/datinfo.hpp"

namespace dapple::test {
namespace {

std::string memory_of(uint32_t key, const Buffer& bytes) {
    return text("has key ", hex(key), ", address ", hex(bytes.data), ", length ", bytes.size, "\n");
}

void expect_both_ends(const Pair& pair) {
    pair.client.connection.expect_end();
    pair.server.connection.expect_end();
}

void ask_for_an_srq(const Adapter& adapter, DAT_COUNT depth) {
    DAT_SRQ_ATTR attributes{depth, 1, 0};
    DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_srq_create(adapter.ia, adapter.pz, &attributes, &srq));
}

DAPPLE_IA_TEST(both_sides_name_the_peer_and_a_refused_access, on_soft) {
    for (const Op op : {Op::write, Op::read, Op::fetch_add}) {
        const Context context(op);
        const Capture errors(STDERR_FILENO);
        Pair pair;
        const Buffer forbidden =
            pair.b.register_memory(pair.b.buffer(8), DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
        pair.client.post({op, pair.a.buffer(8), forbidden.remote()});
        expect_both_ends(pair);
        const std::string memory = memory_of(forbidden.rmr_context, forbidden);
        CHECK_CONTAINS(errors.text(), "breaking the connection with 127.0.0.1, port ");
        CHECK_CONTAINS(errors.text(), "; the access " + memory);
        CHECK_CONTAINS(errors.text(), "the connection was broken by 127.0.0.1, port ");
        CHECK_CONTAINS(errors.text(), text("; the ", op, " ", memory));
    }
}

DAPPLE_IA_TEST(a_device_names_the_request_that_failed, on_verbs, not_on_iwarp_device) {
    const Capture errors(STDERR_FILENO);
    Pair pair;
    pair.client.read(pair.a.buffer(24),
                     pair.b.register_memory(pair.b.buffer(24), DAT_MEM_PRIV_LOCAL_WRITE_FLAG));
    pair.client.requests.expect_completion(0, DAT_DTO_ERR_REMOTE_ACCESS);
    pair.client.connection.expect_end();
    CHECK_CONTAINS(errors.text(), "; the read has length 24\n");
}

DAPPLE_IA_TEST(both_lengths_of_a_message_that_is_too_long_are_named, on_soft) {
    const Capture errors(STDERR_FILENO);
    Pair pair;
    pair.server.receive(pair.b.buffer(10));
    pair.client.send(pair.a.buffer(20));
    expect_both_ends(pair);
    CHECK_CONTAINS(errors.text(), "longer than its receive; the receive has length 10\n");
    CHECK_CONTAINS(errors.text(), "; the send has length 20\n");
}

DAPPLE_IA_TEST(a_bad_local_segment_is_named, on_soft) {
    const Capture errors(STDERR_FILENO);
    Pair pair;
    Buffer beyond = pair.a.buffer(8);
    beyond.size = 9;
    pair.client.write(beyond, pair.b.buffer(9));
    expect_both_ends(pair);
    CHECK_CONTAINS(errors.text(), "first segment " + memory_of(beyond.lmr_context, beyond));
}

DAPPLE_IA_TEST(a_flood_is_folded_and_counted) {
    constexpr DAT_COUNT lines = 100;
    const Capture errors(STDERR_FILENO);
    Adapter adapter;
    const Deadline one_period(log::RepeatFilter::period);
    for (DAT_COUNT line = 1; line <= lines; ++line) ask_for_an_srq(adapter, INT32_MAX - line);
    if (one_period.passed()) skip("the machine is too slow to make a flood");
    DAT_SRQ_ATTR wide{1, INT32_MAX, 0};
    DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_srq_create(adapter.ia, adapter.pz, &wide, &srq));
    adapter.close();
    CHECK_EQUAL(11, occurrences(errors.text(), "an SRQ of"));
    CHECK_EQUAL(1, occurrences(errors.text(), "more like this are only counted"));
    CHECK_CONTAINS(errors.text(), "max_recv_iov is");
    CHECK_CONTAINS(errors.text(),
                   text("90 more like this: dat_srq_create: an SRQ of ", INT32_MAX - lines));
}

DAPPLE_TEST(a_new_period_logs_again) {
    using Filter = log::RepeatFilter;
    Filter filter;
    const Filter::Time start = Filter::Time() + std::chrono::hours(1);
    for (uint32_t line = 1; line < Filter::burst; ++line) {
        CHECK_EQUAL(Filter::Verdict::log, filter.admit(2, text("lost 10.0.0.", line), start));
    }
    CHECK_EQUAL(Filter::Verdict::log_as_last, filter.admit(2, "lost fe80::a", start));
    CHECK_EQUAL(Filter::Verdict::fold, filter.admit(2, "lost 0xab", start));

    Filter::Folded folded;
    const Filter::Time end = start + Filter::period;
    CHECK(!filter.take_folded(end - std::chrono::seconds(1), folded));
    CHECK(filter.take_folded(end, folded));
    CHECK_EQUAL(1, folded.count);
    CHECK(!filter.take_folded(end, folded));
    CHECK_EQUAL(Filter::Verdict::log, filter.admit(2, "lost 1", end));
}

// Open MPI makes one graceful close, which fails, and exits.
DAPPLE_IA_TEST(an_exit_without_a_close_prints_counters_and_folded_lines) {
    set_setting("DAPL_PRINT_COUNTERS", "on");
    const Capture errors(STDERR_FILENO);
    Peer([](Channel&) {
        Adapter adapter;
        for (int line = 0; line < 12; ++line) ask_for_an_srq(adapter, INT32_MAX);
        CHECK_RETURNS(DAT_INVALID_STATE, dat_ia_close(adapter.ia, DAT_CLOSE_GRACEFUL_FLAG));
        std::exit(EXIT_SUCCESS);
    }).join();
    CHECK_EQUAL(1, occurrences(errors.text(), "pzs_created = 1\n"));
    CHECK_CONTAINS(errors.text(), "2 more like this: ");
}

}  // namespace
}  // namespace dapple::test
