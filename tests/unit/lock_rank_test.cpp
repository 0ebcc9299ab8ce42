// The assertion of the lock order, which only the sanitizer builds have.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "provider/core/sys/biased_lock.hpp"
#include "provider/core/sys/mutex.hpp"
#include "provider/core/sys/reactor.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

#if DAPPLE_SANITIZED

bool is_reported(const std::function<void()>& body) {
    const Capture errors(STDERR_FILENO);
    const pid_t child = fork();
    if (child == 0) {
        std::signal(SIGABRT, SIG_DFL);
        body();
        _exit(0);
    }
    int status = 0;
    CHECK_EQUAL(child, waitpid(child, &status, 0));
    if (status != 0) CHECK_CONTAINS(errors.text(), "lock order violated");
    return status != 0;
}

template <typename Lock>
void check_order() {
    Lock outer(LockRank::evd);
    Lock inner(LockRank::endpoint);
    Lock sibling(LockRank::endpoint);
    CHECK(!is_reported([&] { outer.lock(), inner.lock(); }));
    CHECK(!is_reported([&] { inner.lock(), inner.unlock(), outer.lock(); }));
    CHECK(!is_reported([&] { inner.lock(), outer.try_lock(); }));
    CHECK(is_reported([&] { inner.lock(), outer.lock(); }));
    CHECK(is_reported([&] { inner.lock(), sibling.lock(); }));
    CHECK(is_reported([&] { inner.try_lock(), outer.lock(); }));
}

DAPPLE_TEST(each_kind_of_lock_asserts_its_rank) {
    check_order<SpinLock>();
    check_order<Mutex>();
    check_order<BiasedLock>();
    Reactor control;
    SpinLock inner(LockRank::srq);
    CHECK(is_reported([&] { inner.lock(), control.lock(); }));
}

DAPPLE_TEST(the_owner_of_a_bias_is_checked_too) {
    BiasedLock::enable_bias();
    BiasedLock biased(LockRank::evd);
    for (int use = 0; use < 100; ++use) biased.lock(), biased.note_use(), biased.unlock();
    if (!biased.enter()) skip("this kernel has no membarrier(2)");
    biased.leave();
    SpinLock outer(LockRank::control);
    SpinLock inner(LockRank::srq);
    CHECK(!is_reported([&] { inner.lock(), biased.enter(); }));
    CHECK(is_reported([&] { inner.lock(), biased.lock(); }));
    CHECK(is_reported([&] { biased.enter(), outer.lock(); }));
}

#else

static_assert(sizeof(Mutex) == sizeof(std::mutex) && sizeof(SpinLock) == sizeof(uint32_t));

#endif

}  // namespace
}  // namespace dapple::test
