// The software transport's KeyTable.
#include "provider/soft/memory/keys.hpp"

#include <unordered_set>

#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

using soft::KeyTable;

struct ControlLock {
    void unlock() { ++releases; }
    void lock() {}
    int releases = 0;
} control;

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
    table.revoke(*keys.begin(), control);
    CHECK(!keys.contains(table.issue({})));
}

DAPPLE_TEST(a_revoked_key_is_not_soon_issued_again) {
    KeyTable table;
    std::unordered_set<uint32_t> keys;
    for (int i = 0; i < 100'000; ++i) {
        const uint32_t key = table.issue({});
        CHECK(keys.insert(key).second);
        table.revoke(key, control);
        CHECK(!table.is_valid(key));
    }
}

DAPPLE_TEST(revoking_a_key_passes_through_its_users) {
    KeyTable table;
    CountingUser first;
    CountingUser second;
    CountingUser bystander;
    table.add_user(bystander);
    table.add_user(first);
    table.add_user(second);
    const uint32_t unused = table.issue({});
    const uint32_t own = table.issue({});
    const uint32_t shared = table.issue({});
    CHECK(table.find(soft::every_key, first) == nullptr);
    CHECK(table.find(own, first) != nullptr);
    CHECK(table.find(shared, first) != nullptr && table.find(shared, second) != nullptr);

    table.revoke(unused, control);
    CHECK_EQUAL("00", text(first.releases, second.releases));
    table.revoke(own, control);
    CHECK_EQUAL("10", text(first.releases, second.releases));
    table.revoke(shared, control);
    CHECK_EQUAL("21", text(first.releases, second.releases));
    CHECK_EQUAL(0, bystander.releases + control.releases);
    CHECK(table.find(own, first) == nullptr && table.find(shared, second) == nullptr);
}

DAPPLE_TEST(revoking_waits_for_a_slow_user_alone_and_without_the_control_lock) {
    KeyTable table;
    CountingUser slow;
    CountingUser quick;
    table.add_user(slow);
    table.add_user(quick);
    const uint32_t key = table.issue({});
    CHECK(table.find(key, slow) != nullptr && table.find(key, quick) != nullptr);
    slow.refusals = 5;
    table.revoke(key, control);
    CHECK_EQUAL("6 1 5", text(slow.releases, " ", quick.releases, " ", control.releases));
    CHECK(!table.is_valid(key));
}

}  // namespace
}  // namespace dapple::test
