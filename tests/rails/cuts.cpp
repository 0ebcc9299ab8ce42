// Rails that fail and return under traffic.
#include "tests/inspect/datinfo.hpp"
#include "tests/rails/far_host.hpp"
#include "tests/rails/traffic.hpp"

namespace dapple::test {
namespace {

enum class Cut { silent, link_down, silent_one_way };
constexpr std::array all_cuts{Cut::silent, Cut::link_down, Cut::silent_one_way};

void cut(const FarHost& far, size_t rail, Cut how) {
    const char* const name = rail_names.at(rail);
    if (how == Cut::link_down) return run_command(text("ip link set ", name, " down"));
    far.filter(how == Cut::silent ? Host::both : Host::near, text("iifname ", name, " drop"));
}

void mend(const FarHost& far, size_t rail, Cut how) {
    if (how != Cut::link_down) return far.remove_filters();
    run_command(text("ip link set ", rail_names.at(rail), " up"));
}

void expect_rail_event(const Adapter& adapter, int number, size_t rail, Where where = {}) {
    const DAT_EVENT event = adapter.async.expect(number, where);
    check_equal(rail, event.event_data.asynch_error_event_data.reason, "the rail", where);
}

}  // namespace

DAPPLE_TEST(nothing_is_lost_or_repeated_and_each_change_is_reported_once) {
    constexpr uint64_t one_of_each = rail_names.size() * all_cuts.size();
    const uint64_t count = count_from_environment("DAPPLE_TEST_CUTS", one_of_each);
    allow_time(std::chrono::seconds(120 + 2 * count));
    FarHost far(Traffic::target(on_both_rails));
    far.limit_rails("50mbit");
    const Capture errors(STDERR_FILENO);
    Traffic traffic(far, on_both_rails);
    traffic.run_during([&] {
        for (uint64_t i = 0; i < count; ++i) {
            const Context context("cut ", i);
            const size_t rail = i % rail_names.size();
            const Cut how = all_cuts.at(i % all_cuts.size());
            cut(far, rail, how);
            expect_rail_event(traffic.adapter, DAPPLE_ASYNC_RAIL_DOWN, rail);
            mend(far, rail, how);
            expect_rail_event(traffic.adapter, DAPPLE_ASYNC_RAIL_UP, rail);
            // The log folds a longer run of like lines into a count.
            if (i >= one_of_each) continue;
            CHECK_EQUAL(i + 1, occurrences(errors.text(), " no longer reaches "));
            CHECK_EQUAL(i + 1, occurrences(errors.text(), " again\n"));
        }
    });
    traffic.adapter.async.expect_empty();
    traffic.ep.connection.expect_empty();
    note(text(count, " cuts"));
    traffic.finish();
}

DAPPLE_TEST(the_connection_breaks_only_when_all_rails_are_gone) {
    const std::chrono::milliseconds timeout(1500 * slowdown());
    set_setting("DAPL_PEER_TIMEOUT_MS", text(timeout.count()).c_str());
    FarHost far(Traffic::target(on_both_rails));
    Traffic traffic(far, on_both_rails);
    cut(far, 0, Cut::silent);
    settle(timeout * 5 / 4);
    traffic.run(2);
    traffic.ep.connection.expect_empty();

    cut(far, 1, Cut::link_down);
    traffic.ep.send({});
    expect_flushes(traffic.ep.requests, 1);
    traffic.ep.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    traffic.finish();
}

DAPPLE_TEST(a_rail_that_outlasts_its_connection_is_reported_up_by_the_next) {
    FarHost far([](Channel& near) {
        for (int connection = 0; connection < 2; ++connection) Traffic::target(on_both_rails)(near);
    });
    Traffic traffic(far, on_both_rails);
    cut(far, 1, Cut::silent);
    traffic.run_during([&] { expect_rail_event(traffic.adapter, DAPPLE_ASYNC_RAIL_DOWN, 1); });
    traffic.finish();
    traffic.ep.connection.expect_end();

    mend(far, 1, Cut::silent);
    connect_to(far, traffic.adapter.endpoint());
    expect_rail_event(traffic.adapter, DAPPLE_ASYNC_RAIL_UP, 1);
    far.get<Buffer>();
    far.put(uint64_t{0});
}

DAPPLE_TEST(datinfo_shows_each_rails_state_and_counters) {
    FarHost far(Traffic::target(on_both_rails));
    far.limit_rails("50mbit");
    Traffic traffic(far, on_both_rails);
    traffic.run(10);
    for (const char* const rail : rail_names) {
        for (const char* const name : {"packets_sent", "packets_received", "window_bytes"}) {
            const Context context(rail, " ", name);
            CHECK(rail_counter(rail, name) > 10);
        }
    }
    cut(far, 1, Cut::silent);
    traffic.run_during([&] { expect_rail_event(traffic.adapter, DAPPLE_ASYNC_RAIL_DOWN, 1); });
    const std::string output = report();
    for (const char* const part : {"over flow", "rail0: up", "rail1: down"})
        CHECK_CONTAINS(output, part);
    traffic.finish();
}

}  // namespace dapple::test
