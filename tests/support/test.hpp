// Declares tests. Each becomes a CppUnit test case, beside any CPPUNIT_TEST_SUITE in the program.
//
//     DAPPLE_TEST(parses_a_line) { CHECK_EQUAL(8, count_fields(line)); }
//     DAPPLE_IA_TEST(sends_arrive) { Pair pair; ... }    // once for each IA in DAPPLE_TEST_IAS
//     DAPPLE_IA_TEST(rings_wrap, on_shm) { ... }         // only for IAs that meet each condition
//
// A condition says which IAs a test is about (see conditions.hpp). skip() is for a test that
// applies but that this machine cannot run.
//
// Tests are named FILE/NAME and FILE/NAME/IA. Each runs in a process of its own, so it is free to
// change the environment, limits and signal handlers.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "tests/support/check.hpp"
#include "tests/support/conditions.hpp"
#include "tests/support/skip.hpp"

namespace dapple::test {

// The IA that the running DAPPLE_IA_TEST is for. In any other test, the first of DAPPLE_TEST_IAS.
const std::string& ia_name();

// DAPPLE_TEST_SLOWDOWN: every deadline is this many times longer, for an emulated machine.
int slowdown();

// A count that a variable may raise for a long run.
uint64_t count_from_environment(const char* variable, uint64_t fallback);

// Replaces this test's deadline, which is two minutes from its start.
void allow_time(std::chrono::seconds total);

// A line to show under this test's result even when it passes, such as a figure that it measured.
void note(const std::string& line);

// Whether a test applies to ia_name(). It is called once for each IA, in a process of its own.
using Condition = bool (*)();

struct Registration {
    enum class Repeat { once, for_each_ia };
    Registration(const char* file, const char* name, void (*body)(), Repeat repeat,
                 std::initializer_list<Condition> conditions) noexcept;
};

}  // namespace dapple::test

#define DAPPLE_REGISTER_TEST(name, repeat, ...)                                     \
    static void test_##name();                                                      \
    static const ::dapple::test::Registration registration_##name(                  \
        __FILE__, #name, test_##name, ::dapple::test::Registration::Repeat::repeat, \
        {__VA_ARGS__});                                                             \
    static void test_##name()

#define DAPPLE_TEST(name) DAPPLE_REGISTER_TEST(name, once, )
#define DAPPLE_IA_TEST(name, ...) DAPPLE_REGISTER_TEST(name, for_each_ia, __VA_ARGS__)
