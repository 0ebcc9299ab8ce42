// The lock of endpoints and EVDs. biased_lock.pml has the orders that a test cannot force.
#include "provider/core/sys/biased_lock.hpp"

#include <algorithm>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

bool owns_bias(BiasedLock& lock) {
    if (!lock.enter()) return false;
    lock.leave();
    return true;
}

// Returns how many uses it took, or zero if the bias never came.
int earn_bias(BiasedLock& lock) {
    for (int turns = 1; turns < 100'000; ++turns) {
        lock.lock();
        lock.note_use();
        lock.unlock();
        if (owns_bias(lock)) return turns;
    }
    return 0;
}

void need_bias() {
    BiasedLock::enable_bias();
    BiasedLock lock(LockRank::endpoint);
    if (earn_bias(lock) == 0) skip("this kernel has no membarrier(2)");
}

template <typename Work>
auto in_another_thread(Work work) {
    decltype(work()) result{};
    std::thread([&] { result = work(); }).join();
    return result;
}

DAPPLE_TEST(another_thread_revokes_the_bias) {
    need_bias();
    BiasedLock lock(LockRank::endpoint);
    earn_bias(lock);
    CHECK(!in_another_thread([&] { return owns_bias(lock); }));
    CHECK(in_another_thread([&] { return std::unique_lock(lock, std::try_to_lock).owns_lock(); }));
    CHECK(!owns_bias(lock));
    CHECK(earn_bias(lock) != 0);
}

// The threads all stay alive, since a new one could otherwise take a dead one's identity.
DAPPLE_TEST(the_bias_moves_among_as_many_threads_as_it_has_marks) {
    need_bias();
    BiasedLock lock(LockRank::endpoint);
    std::vector<bool> earned;
    const std::function<void()> next_thread = [&] {
        earned.push_back(earn_bias(lock) != 0);
        if (earned.size() <= BiasedLock::max_owners) std::thread(next_thread).join();
    };
    next_thread();
    CHECK_EQUAL(BiasedLock::max_owners, static_cast<size_t>(std::ranges::count(earned, true)));
    CHECK(!earned.back());
    CHECK(earn_bias(lock) != 0);
}

DAPPLE_TEST(a_timed_attempt_gives_up_on_either_kind_of_holder) {
    need_bias();
    BiasedLock lock(LockRank::endpoint);
    const auto attempt = [&] {
        const bool taken = lock.try_lock_for(std::chrono::microseconds(50));
        if (taken) lock.unlock();
        return taken;
    };
    for (const bool biased : {true, false}) {
        if (biased) earn_bias(lock);
        lock.lock();
        CHECK(lock.is_held() && !in_another_thread(attempt));
        lock.unlock();
        CHECK(!lock.is_held() && in_another_thread(attempt));
    }
}

DAPPLE_TEST(nobody_gets_in_while_the_owner_is_inside) {
    need_bias();
    BiasedLock lock(LockRank::endpoint);
    earn_bias(lock);
    CHECK(lock.enter());
    CHECK(!lock.try_lock());
    CHECK(!in_another_thread([&] { return lock.try_lock(); }));
    lock.leave();
}

DAPPLE_TEST(no_update_is_lost_as_a_bias_ends) {
    need_bias();
    for (int round = 0; round < 100; ++round) {
        BiasedLock lock(LockRank::endpoint);
        earn_bias(lock);
        volatile uint64_t total = 0;
        const auto add_slowly = [&] {
            const std::lock_guard guard(lock);
            const uint64_t before = total;
            for (int i = 0; i < 20; ++i) cpu_relax();
            total = before + 1;
        };
        std::atomic<bool> done = false;
        std::thread other([&] {
            add_slowly();
            done = true;
        });
        uint64_t own = 0;
        for (; !done; ++own) add_slowly();
        other.join();
        CHECK_EQUAL(own + 1, uint64_t{total});
    }
}

}  // namespace
}  // namespace dapple::test
