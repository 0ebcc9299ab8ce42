// IA numbers, under threads and across fork.
#include <dat2/dat_registry.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <vector>

#include "tests/registry/site.hpp"
#include "tests/support/dat.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

DAT_IA_HANDLE counterpart_of(DAT_IA_HANDLE handle) {
    DAT_IA_HANDLE other = DAT_HANDLE_NULL;
    CHECK_EQUAL(0, dats_get_ia_handle(handle, &other));
    return other;
}

DAPPLE_TEST(numbers_and_pointers_map_both_ways) {
    const Site site(entry_line("one"));
    DAT_IA_HANDLE ia = must_open("one");
    DAT_IA_HANDLE pointer = counterpart_of(ia);
    CHECK(pointer != ia);
    CHECK_EQUAL(ia, counterpart_of(pointer));
    CHECK_EQUAL("ok", parameters_of(pointer));
    CHECK_EQUAL(0, close_abruptly(ia));

    DAT_IA_HANDLE other = DAT_HANDLE_NULL;
    const std::array<DAT_HANDLE, 5> unknown_handles = {ia, pointer, nullptr,
                                                       DAT_UL_TO_IA_HANDLE(4095), &other};
    for (DAT_HANDLE handle : unknown_handles) {
        CHECK_EQUAL(bad_ia_handle, dats_get_ia_handle(handle, &other));
        CHECK_EQUAL(bad_ia_handle, dat_pz_create(handle, &other));
        CHECK_EQUAL(bad_ia_handle, close_abruptly(handle));
    }
}

DAPPLE_TEST(the_lowest_free_number_is_issued_up_to_the_limit) {
    constexpr unsigned long limit = 4095;
    const Site site(entry_line("one"));
    CHECK_EQUAL(not_registered, try_open("two"));
    for (unsigned long number = 1; number <= limit; ++number) {
        CHECK_EQUAL(number, DAT_IA_HANDLE_TO_UL(must_open("one")));
    }
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, try_open("one"));
    CHECK_CONTAINS(dapple_open_failure(), "4095 IAs open");
    CHECK_EQUAL(0, close_abruptly(DAT_UL_TO_IA_HANDLE(70)));
    CHECK_EQUAL(70, DAT_IA_HANDLE_TO_UL(must_open("one")));
    for (unsigned long number = 1; number <= limit; ++number) {
        CHECK_EQUAL(0, close_abruptly(DAT_UL_TO_IA_HANDLE(number)));
    }
}

DAPPLE_TEST(threads_open_look_up_and_close_at_once) {
    const Site site(entry_line("even", "even") + entry_line("odd", "odd"));
    const ProviderCounts& counts = provider_counts();
    std::vector<Thread> threads;
    for (const char* name : {"even", "odd", "even", "odd"}) {
        threads.emplace_back([name] {
            for (int round = 0; round < 500; ++round) {
                DAT_IA_HANDLE ia = must_open(name);
                CHECK_EQUAL(ia, counterpart_of(counterpart_of(ia)));
                CHECK_EQUAL(name, parameters_of(ia));
                CHECK_EQUAL(0, close_abruptly(ia));
            }
        });
    }
    threads.clear();
    CHECK_EQUAL(0, counts.open_ias.load());
    CHECK_EQUAL(counts.inits.load(), counts.finis.load());
}

DAPPLE_TEST(only_one_of_two_closers_succeeds) {
    const Site site(entry_line("one"));
    for (int round = 0; round < 100; ++round) {
        DAT_IA_HANDLE ia = must_open("one");
        std::atomic<int> successes{0};
        const auto close = [&] { successes += close_abruptly(ia) == DAT_SUCCESS ? 1 : 0; };
        Thread rival(close);
        close();
        rival.join();
        CHECK_EQUAL(1, successes.load());
    }
}

DAPPLE_TEST(a_child_forked_while_the_registry_is_busy_can_use_it) {
    if (DAPPLE_SANITIZED) skip("the sanitizers do not support a fork among threads");
    const Site site(entry_line("one"));
    provider_counts();
    std::atomic<bool> done{false};
    Thread busy([&] {
        for (DAT_COUNT count = 0; !done;) dat_registry_list_providers(0, &count, nullptr);
    });
    int stuck = 0;
    for (int round = 0; round < 50 && stuck == 0; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(try_open("one") == DAT_SUCCESS ? 0 : 1);
        }
        waitpid(child, &stuck, 0);
    }
    done = true;
    CHECK_EQUAL(0, stuck);
}

}  // namespace
}  // namespace dapple::test
