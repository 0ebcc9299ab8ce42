// The library leaves a program's faults to the program, and does not need its main thread.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/isolation/fixtures.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {

// The kernel kills a process whose thread faults with the signal blocked, and runs no handler.
DAPPLE_IA_TEST(library_threads_leave_fault_signals_unblocked, on_soft) {
    become_ordinary_user();
    Thread([] {}).join();  // A sanitizer starts a thread of its own with the program's first.
    const std::vector<pid_t> before = list_threads();
    Pair pair;
    exchange(pair);
    std::vector<pid_t> threads = list_threads();
    std::erase_if(threads, [&](pid_t thread) { return std::ranges::count(before, thread) != 0; });
    CHECK(!threads.empty());
    constexpr uint64_t faults = 1U << (SIGBUS - 1) | 1U << (SIGSEGV - 1);
    for (const pid_t thread : threads) {
        // A new thread has every signal blocked until it first runs.
        sleep_until([&] { return (blocked_signals(thread).value_or(0) & faults) == 0; },
                    "a library thread to unblock SIGBUS and SIGSEGV");
    }
}

DAPPLE_IA_TEST(memory_is_registered_and_reached_after_the_main_thread_has_exited, on_soft) {
    become_ordinary_user();
    constexpr size_t size = 256 * kib;
    Peer peer([](Channel& parent) {
        const Thread worker([&] {
            sleep_until(
                [] { return thread_status(getpid(), "State").find('Z') != std::string::npos; },
                "the main thread to exit");
            Side side(parent);
            for (const Memory memory : both_memories) {
                const Buffer region = side.buffer(size, memory);
                parent.put(region);
                parent.await();
                region.expect_pattern(1);
            }
            exchange(parent, side, side.ep);
            side.close();
            _exit(EXIT_SUCCESS);
        });
        // pthread_exit ends with this call, but would first unwind through the test runner.
        syscall(SYS_exit, EXIT_SUCCESS);
    });
    Side side(peer);
    const Buffer source = side.buffer(size).fill(1);
    for (size_t i = 0; i < both_memories.size(); ++i) {
        const auto region = peer.get<Buffer>();
        for (int j = 0; j < 3; ++j) side.ep.perform({Op::write, source, region.remote()});
        peer.notify();
    }
    exchange(peer, side, side.ep);
}

}  // namespace dapple::test
