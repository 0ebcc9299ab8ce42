// These tests end in every possible way, so that runner.sh can check how each is reported.
#include <cppunit/extensions/HelperMacros.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {

class Classic : public CppUnit::TestFixture {
    CPPUNIT_TEST_SUITE(Classic);
    CPPUNIT_TEST(fails);
    CPPUNIT_TEST_SUITE_END();

    void fails() { CPPUNIT_ASSERT_EQUAL(1, 2); }
};
CPPUNIT_TEST_SUITE_REGISTRATION(Classic);

DAPPLE_TEST(passes) {
    std::puts("FAIL is only output");
    Peer peer([](Channel& parent) { parent.put(parent.get<int>() + 1); });
    peer.put(1);
    CHECK_EQUAL(2, peer.get<int>());
}

DAPPLE_IA_TEST(names_its_ia) { note("opened " + ia_name()); }

static bool is_two() { return ia_name() == "two"; }
DAPPLE_IA_TEST(applies_to_one_ia, is_two) { CHECK_EQUAL("two", ia_name()); }

static bool cannot_tell() { fail("no answer"); }
DAPPLE_IA_TEST(has_a_bad_condition, cannot_tell) {}

DAPPLE_TEST(skips) { skip("no such device"); }

DAPPLE_TEST(compares) {
    const Context context("round ", 7);
    CHECK_EQUAL(5U, 2 + 2);
}

DAPPLE_TEST(crashes) { raise(SIGKILL); }

DAPPLE_TEST(hangs) {
    allow_time(std::chrono::seconds(0));
    pause();
}

DAPPLE_TEST(has_a_bad_peer) {
    const Peer peer([](Channel&) { fail("in the peer"); });
}

DAPPLE_TEST(has_a_bad_thread) {
    const Thread thread([] { fail("in the thread"); });
}

}  // namespace dapple::test
