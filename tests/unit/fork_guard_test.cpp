// Descriptor::ForkGuard excludes fork() and nothing else.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "provider/core/open_adapters.hpp"
#include "provider/core/sys/sleeper.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

DAPPLE_TEST(a_long_guard_delays_a_fork_and_no_other_thread) {
    OpenAdapters::watch_for_forks();
    std::atomic<int> number = -1;
    std::atomic<bool> others_done = false;
    Descriptor adopted_late;
    Thread slow([&] {
        Descriptor::ForkGuard no_fork;
        number = dup(STDIN_FILENO);
        sleep_until([&] { return others_done.load(); }, "the other thread's descriptors");
        adopted_late = no_fork.adopt(number);
    });
    sleep_until([&] { return number != -1; }, "the guard");

    Thread forker([&] {
        const pid_t child = fork();
        if (child == 0) _exit(fcntl(number, F_GETFD) == -1 && open_eventfd() ? 0 : 1);
        int status = -1;
        CHECK_EQUAL(child, waitpid(child, &status, 0));
        CHECK_EQUAL(0, status);
    });
    for (int round = 0; round < 10; ++round) {
        CHECK(open_eventfd());
        settle(std::chrono::milliseconds(5));
    }
    others_done = true;
}

}  // namespace
}  // namespace dapple::test
