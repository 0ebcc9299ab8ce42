// The lock of endpoints and EVDs. biased_lock.pml has the orders that a test cannot force.
#include "provider/core/sys/biased_lock.hpp"

#include <mutex>
#include <thread>

#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

bool is_favourite(BiasedLock& lock) {
    if (!lock.enter()) return false;
    lock.leave();
    return true;
}

// How many turns it took, or zero if the lock never yielded.
int earn_bias(BiasedLock& lock) {
    for (int turns = 1; turns < 100'000; ++turns) {
        lock.lock();
        lock.note_use();
        lock.unlock();
        if (is_favourite(lock)) return turns;
    }
    return 0;
}

void need_bias() {
    BiasedLock::enable_bias();
    BiasedLock lock;
    if (earn_bias(lock) == 0) skip("this kernel has no membarrier(2)");
}

template <typename Work>
auto in_another_thread(Work work) {
    decltype(work()) result{};
    std::thread([&] { result = work(); }).join();
    return result;
}

DAPPLE_TEST(another_thread_ends_the_bias_and_makes_it_dearer) {
    need_bias();
    BiasedLock lock;
    const int first = earn_bias(lock);
    CHECK(!in_another_thread([&] { return is_favourite(lock); }));
    CHECK(in_another_thread([&] { return std::unique_lock(lock, std::try_to_lock).owns_lock(); }));
    CHECK(!is_favourite(lock));
    CHECK_EQUAL(2 * first, earn_bias(lock));
}

DAPPLE_TEST(a_favourite_has_no_successor) {
    need_bias();
    BiasedLock lock;
    earn_bias(lock);
    CHECK_EQUAL(0, in_another_thread([&] { return earn_bias(lock); }));
}

DAPPLE_TEST(nobody_gets_in_while_the_favourite_is_inside) {
    need_bias();
    BiasedLock lock;
    earn_bias(lock);
    CHECK(lock.enter());
    CHECK(!lock.try_lock());
    CHECK(!in_another_thread([&] { return lock.try_lock(); }));
    lock.leave();
}

DAPPLE_TEST(no_update_is_lost_as_a_bias_ends) {
    need_bias();
    for (int round = 0; round < 100; ++round) {
        BiasedLock lock;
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
