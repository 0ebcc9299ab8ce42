// The software transport's Roster, Lease and KeyTable.
#include <array>
#include <thread>
#include <unordered_set>
#include <vector>

#include "provider/soft/lease.hpp"
#include "provider/soft/memory/keys.hpp"
#include "provider/soft/roster.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

using soft::KeyTable;
using soft::Lease;

struct NumberedSeat : soft::Seat {
    size_t number = 0;
};
using NumberedRoster = soft::Roster<NumberedSeat>;

std::vector<NumberedSeat> numbered_seats(size_t count) {
    std::vector<NumberedSeat> seats(count);
    for (size_t i = 0; i < count; ++i) seats[i].number = i;
    return seats;
}

std::string roll_call(NumberedRoster& roster) {
    std::string numbers;
    roster.absorb();
    roster.for_each([&](const NumberedSeat& seat) { numbers += text(seat.number); });
    CHECK_EQUAL(numbers.size(), roster.size());
    return numbers;
}

DAPPLE_TEST(a_roster_keeps_the_order_of_joining) {
    auto seats = numbered_seats(5);
    NumberedRoster roster;
    for (const size_t i : {0, 1, 1, 2}) roster.join(seats[i]);
    CHECK_EQUAL("012", roll_call(roster));
    for (const size_t i : {4, 3, 0}) roster.join(seats[i]);
    roster.leave(seats[4]);  // before it was seated
    CHECK_EQUAL("0123", roll_call(roster));
    for (const size_t i : {0, 3, 3}) roster.leave(seats[i]);
    roster.join(seats[0]);
    CHECK_EQUAL("120", roll_call(roster));
    roster.for_each([&](NumberedSeat& seat) { roster.leave(seat); });
    CHECK_EQUAL("", roll_call(roster));
}

DAPPLE_TEST(a_roster_loses_nobody_who_joins_from_another_thread) {
    constexpr size_t each = 20'000;
    auto seats = numbered_seats(2 * each);
    NumberedRoster roster;
    std::atomic<int> joining{2};
    const auto join_from = [&](size_t first) {
        for (size_t i = first; i < first + each; ++i) roster.join(seats[i]);
        --joining;
    };
    std::thread low(join_from, 0);
    std::thread high(join_from, each);
    while (joining != 0) roster.absorb();
    low.join();
    high.join();
    roster.absorb();

    std::array<size_t, 2> next{0, each};
    roster.for_each(
        [&](const NumberedSeat& seat) { CHECK_EQUAL(next[seat.number / each]++, seat.number); });
    CHECK_EQUAL(each, next[0]);
    CHECK_EQUAL(2 * each, next[1]);
}

uint32_t polls_to_earn(Lease& lease) {
    CHECK(!lease.held());
    uint32_t polls = 1;
    while (!lease.earn(Lease::per_poll)) ++polls;
    CHECK(lease.held());
    return polls;
}

DAPPLE_TEST(a_lease_is_dearer_after_a_lapse_and_cheaper_when_honoured) {
    Lease lease;
    const uint32_t lowest = polls_to_earn(lease);
    CHECK(!lease.earn(lowest));
    lease.end(false);
    CHECK(!lease.earn(lowest - 1));
    lease.forfeit();
    CHECK_EQUAL(lowest, polls_to_earn(lease));
    lease.end(true);
    CHECK_EQUAL(4 * lowest, polls_to_earn(lease));

    for (int lapse = 0; lapse < 40; ++lapse) lease.end(true);
    const uint32_t highest = polls_to_earn(lease);
    CHECK(highest > 4 * lowest);
    lease.end(true);
    CHECK_EQUAL(highest, polls_to_earn(lease));
    for (int round = 0; round < 200; ++round) lease.renew();
    lease.end(false);
    CHECK_EQUAL(lowest, polls_to_earn(lease));
}

struct CountingUser final : soft::KeyUser {
    bool release_key(uint32_t /*key*/) noexcept override { return ++releases > refusals; }
    int releases = 0;
    int refusals = 0;
};

DAPPLE_TEST(keys_are_distinct_up_to_the_limit) {
    KeyTable table;
    std::unordered_set<uint32_t> keys;
    for (uint32_t i = 0; i < KeyTable::capacity; ++i) keys.insert(table.issue({}));
    CHECK_EQUAL(KeyTable::capacity, keys.size());
    CHECK(std::ranges::all_of(keys, [&](uint32_t key) { return table.is_valid(key); }));

    bool refused = false;
    try {
        table.issue({});
    } catch (const std::exception& failure) {
        refused = true;
        CHECK_CONTAINS(failure.what(), "are in use");
    }
    CHECK(refused);
    table.revoke(*keys.begin());
    CHECK(!keys.contains(table.issue({})));
}

DAPPLE_TEST(a_revoked_key_is_not_soon_issued_again) {
    KeyTable table;
    std::unordered_set<uint32_t> keys;
    for (int i = 0; i < 100'000; ++i) {
        const uint32_t key = table.issue({});
        CHECK(keys.insert(key).second);
        table.revoke(key);
        CHECK(!table.is_valid(key));
    }
}

DAPPLE_TEST(revoking_a_key_passes_through_its_users) {
    KeyTable table;
    CountingUser first;
    CountingUser second;
    table.add_user(first);
    table.add_user(second);
    const uint32_t unused = table.issue({});
    const uint32_t own = table.issue({});
    const uint32_t shared = table.issue({});
    CHECK(table.find(soft::every_key, first) == nullptr);
    CHECK(table.find(own, first) != nullptr);
    CHECK(table.find(shared, first) != nullptr && table.find(shared, second) != nullptr);

    table.revoke(unused);
    CHECK_EQUAL("00", text(first.releases, second.releases));
    table.revoke(own);
    CHECK_EQUAL("10", text(first.releases, second.releases));
    table.revoke(shared);
    CHECK_EQUAL("21", text(first.releases, second.releases));
    CHECK(table.find(own, first) == nullptr && table.find(shared, second) == nullptr);
}

DAPPLE_TEST(a_key_whose_grant_cannot_be_withdrawn_stays_as_it_was) {
    KeyTable table;
    CountingUser user;
    table.add_user(user);
    const uint32_t key = table.issue({});
    const KeyTable::Slot* const slot = table.find(key, user);
    user.refusals = INT32_MAX;
    CHECK(!table.withdraw_grants(key));
    CHECK(table.is_valid(key) && slot->grantable);
    user.refusals = 0;
    CHECK(table.withdraw_grants(key));
    CHECK(table.is_valid(key) && !slot->grantable);
}

}  // namespace
}  // namespace dapple::test
