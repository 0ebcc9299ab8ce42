// Opening and closing IAs: which entry serves, the provider's life, and why an open fails.
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "tests/registry/site.hpp"
#include "tests/support/dat.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/process.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

std::string served_with(const char* name, DAT_BOOLEAN thread_safe = DAT_FALSE) {
    DAT_IA_HANDLE ia = must_open(name, thread_safe);
    std::string parameters = parameters_of(ia);
    CHECK_EQUAL(0, close_abruptly(ia));
    return parameters;
}

DAPPLE_TEST(a_provider_runs_from_first_open_to_last_close) {
    const Site site(entry_line("one", "first") + entry_line("two", "second"));
    const ProviderCounts& counts = provider_counts();
    const std::array ias = {must_open("one"), must_open("one"), must_open("two")};
    CHECK_EQUAL(2, counts.inits.load());
    CHECK_EQUAL("first", parameters_of(ias[1]));
    CHECK_EQUAL("second", parameters_of(ias[2]));
    CHECK_EQUAL(0, close_abruptly(ias[0]));
    CHECK_EQUAL(0, counts.finis.load());
    CHECK_EQUAL(0, close_abruptly(ias[1]));
    CHECK_EQUAL(1, counts.finis.load());
    CHECK_EQUAL(0, close_abruptly(ias[2]));
    CHECK_EQUAL(2, counts.finis.load());
}

DAPPLE_TEST(the_library_is_unloaded_after_the_last_close) {
    const Site site(entry_line("one"));
    DAT_IA_HANDLE ia = must_open("one");
    CHECK(count_mappings("libtestprovider") > 0);
    CHECK_EQUAL(0, close_abruptly(ia));
    CHECK_EQUAL(0, count_mappings("libtestprovider"));
    CHECK_EQUAL("ok", served_with("one"));
}

DAPPLE_TEST(a_refused_close_leaves_the_ia_open) {
    const Site site(entry_line("one", "busy"));
    DAT_IA_HANDLE ia = must_open("one");
    CHECK_RETURNS(DAT_INVALID_STATE, dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
    CHECK_EQUAL("busy", parameters_of(ia));
    CHECK_EQUAL(0, close_abruptly(ia));
    CHECK_EQUAL(bad_ia_handle, close_abruptly(ia));
}

DAPPLE_TEST(either_thread_safety_serves_and_the_matching_one_is_preferred) {
    const std::string safe = "u2.0 threadsafe default";
    const Site site(entry_line("safe", "s", test_library(), safe) + entry_line("unsafe", "u") +
                    entry_line("both", "s", test_library(), safe) + entry_line("both", "u"));
    CHECK_EQUAL("s", served_with("safe", DAT_FALSE));
    CHECK_EQUAL("u", served_with("unsafe", DAT_TRUE));
    CHECK_EQUAL("u", served_with("both", DAT_FALSE));
    CHECK_EQUAL("s", served_with("both", DAT_TRUE));
}

DAPPLE_TEST(the_first_default_entry_whose_library_loads_serves) {
    const Site site(entry_line("x", "spare", test_library(), "u2.0 nonthreadsafe nondefault") +
                    entry_line("x", "old", test_library(), "u1.2 nonthreadsafe default") +
                    entry_line("x", "absent", "/nowhere/libdaploscm.so.2") +
                    entry_line("x", "chosen", test_library(), "u2.1 nonthreadsafe default") +
                    entry_line("x", "later"));
    CHECK_EQUAL("chosen", served_with("x"));
}

DAPPLE_TEST(each_failure_has_its_own_explanation) {
    const Site site;
    site.write("junk.so", std::string(100, 'x'));
    site.write(
        "dat.conf",
        entry_line("absent", "", "libnowhere.so.2") + entry_line("junk", "", site.path("junk.so")) +
            entry_line("foreign", "", "libm.so.6") +
            entry_line("old", "", test_library(), "u1.2 nonthreadsafe default") +
            entry_line("spare", "", test_library(), "U2.0 nonthreadsafe nondefault") +
            entry_line("kernel", "", test_library(), "k2.0 nonthreadsafe default") +
            "broken u2.0\n" + entry_line("declines", "decline") +
            entry_line("objects", "decline-with-reason") + entry_line("unplugged", "/nowhere") +
            entry_line("silent", "fail-silently") + entry_line("poor", "short-of-memory"));
    struct Case {
        const char* name;
        DAT_RETURN code;
        const char* place;
        const char* cause;
    };
    const std::vector<Case> cases = {
        {"absent", not_registered, ":1: ", "libnowhere.so.2 is not installed; Dapple's providers"},
        {"junk", not_registered, ":2: ", "does not load: "},
        {"foreign", not_registered, ":3: ", "not a DAT provider"},
        {"old", not_registered, ":4: ", "the entry is for DAT 1.2"},
        {"spare", not_registered, ":5: ", "nondefault"},
        {"kernel", not_registered, ":6: ", "kernel DAT"},
        {"broken", not_registered, ":7: ", "expected 8 fields"},
        {"declines", not_registered, ":8: ", "it declines"},
        {"objects", not_registered, ":9: ", "the parameters are wrong"},
        {"unplugged", DAT_INVALID_ADDRESS, ":10: ", "the device is unplugged"},
        {"silent", DAT_INTERNAL_ERROR, ":11: ", "DAT_INTERNAL_ERROR for \"fail-silently\""},
        {"poor", 0x80030002, ":12: ", "DAT_INSUFFICIENT_RESOURCES DAT_RESOURCE_MEMORY"},
        {"unknown", not_registered, " has no entry", "datinfo lists"},
        {"POOR", not_registered, " has no entry", "did you mean \"poor\""},
    };
    for (const Case& each : cases) {
        const Context context(each.name);
        CHECK_EQUAL(each.code, try_open(each.name));
        CHECK_CONTAINS(dapple_open_failure(),
                       text("cannot open \"", each.name, "\": ", site.path(), each.place));
        CHECK_CONTAINS(dapple_open_failure(), each.cause);
    }
}

DAT_RETURN open_without_descriptors(const char* name) {
    rlimit usual{};
    CHECK_EQUAL(0, getrlimit(RLIMIT_NOFILE, &usual));
    const rlimit none{.rlim_cur = 0, .rlim_max = usual.rlim_max};
    CHECK_EQUAL(0, setrlimit(RLIMIT_NOFILE, &none));
    const DAT_RETURN code = try_open(name);
    CHECK_EQUAL(0, setrlimit(RLIMIT_NOFILE, &usual));
    return code;
}

DAPPLE_TEST(a_shortage_of_descriptors_is_not_taken_for_an_absence) {
    if (DAPPLE_SANITIZED != 0) skip("the sanitizer needs descriptors for itself");
    const Site site(entry_line("one") + entry_line("bare", "", "libnowhere.so.2"));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, open_without_descriptors("one"));
    CHECK_CONTAINS(dapple_open_failure(), "cannot read " + site.path());

    // From here on dat.conf is known, so it is the libraries that are out of reach.
    CHECK_EQUAL(not_registered, try_open("bare"));
    for (const char* name : {"one", "bare"}) {
        const Context context(name);
        CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, open_without_descriptors(name));
        CHECK_CONTAINS(dapple_open_failure(), "cannot load ");
        CHECK_CONTAINS(dapple_open_failure(), "raise ulimit -n");
    }
    CHECK_EQUAL("ok", served_with("one"));
}

DAPPLE_TEST(bad_open_arguments_are_refused) {
    const Site site(entry_line("one"));
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    CHECK_EQUAL(0x80060025, try_open(nullptr));
    CHECK_EQUAL(0x80060025, try_open(std::string(256, 'n').c_str()));
    CHECK_EQUAL(not_registered, try_open(std::string(255, 'n').c_str()));
    CHECK_EQUAL(bad_ia_handle, dat_ia_open("one", 8, &evd, nullptr));
    CHECK_EQUAL(not_registered, dat_ia_openv("one", 8, &evd, &ia, 1, 2, DAT_FALSE));
    CHECK_CONTAINS(dapple_open_failure(), "asks for DAT 1.2");
    CHECK_EQUAL(not_registered, dat_ia_openv("one", 8, &evd, &ia, 2, 1, DAT_FALSE));
    CHECK_CONTAINS(dapple_open_failure(), "the program needs 2.1");
}

DAPPLE_TEST(only_a_successful_open_sets_the_async_evd) {
    const Site site(entry_line("bad", "fail-silently") + entry_line("good"));
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    CHECK_EQUAL(0x80060027, dat_ia_open("good", 8, nullptr, &ia));
    CHECK_RETURNS(DAT_INTERNAL_ERROR, dat_ia_open("bad", 8, &evd, &ia));
    CHECK(evd == DAT_HANDLE_NULL);
    CHECK_EQUAL(0, dat_ia_open("good", 8, &evd, &ia));
    CHECK(evd != DAT_HANDLE_NULL);
    CHECK_EQUAL(0, close_abruptly(ia));
}

DAPPLE_TEST(a_failed_open_is_not_remembered) {
    const Site site;
    CHECK_EQUAL(not_registered, try_open("late"));
    site.write("dat.conf", entry_line("late", site.path("device")));
    CHECK_RETURNS(DAT_INVALID_ADDRESS, try_open("late"));
    Thread([] { CHECK_EQUAL("", dapple_open_failure()); }).join();
    site.write("device", "");
    CHECK_EQUAL(0, try_open("late"));
    CHECK_EQUAL("", dapple_open_failure());
}

DAPPLE_TEST(extensions_reach_a_provider_that_does_not_advertise_them) {
    const Site site(entry_line("one"));
    DAT_IA_HANDLE ia = must_open("one");
    DAT_UINT64 lengths = 0;
    CHECK_EQUAL(0, dapple_counter(ia, "four", &lengths));
    CHECK_EQUAL(7, lengths);
    CHECK_RETURNS(DAT_NOT_IMPLEMENTED, dat_extension_op(ia, -1));
    CHECK_EQUAL(0, close_abruptly(ia));
    CHECK_EQUAL(0x8005001b, dapple_counter(ia, "four", &lengths));
    CHECK_EQUAL(0x8005001b, dapple_counter(DAT_HANDLE_NULL, "four", &lengths));
}

DAPPLE_TEST(an_open_query_holds_its_provider_until_closed) {
    const Site site(entry_line("one", "queried"));
    const ProviderCounts& counts = provider_counts();
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_IA_ATTR attr{};
    CHECK_EQUAL(not_registered, dat_ib_open_query("two", &ia, DAT_IA_ALL, &attr, 0, nullptr));
    CHECK_EQUAL(0, dat_ib_open_query("one", &ia, DAT_IA_ALL, &attr, 0, nullptr));
    CHECK_EQUAL("queried", attr.adapter_name);
    CHECK_EQUAL(0, counts.finis.load());
    CHECK_EQUAL(0, dat_ib_close_query(ia));
    CHECK_EQUAL(1, counts.finis.load());
    CHECK_EQUAL(0, counts.open_ias.load());
    CHECK_EQUAL(bad_ia_handle, dat_ib_close_query(ia));
}

DAPPLE_TEST(both_providers_are_asked_whether_they_are_related) {
    const Site site(entry_line("a", "partner b") + entry_line("b", "partner a") +
                    entry_line("c", "partner a") + entry_line("mute"));
    const ProviderCounts& counts = provider_counts();
    DAT_HA_RELATIONSHIP answer{};
    const auto ask = [&](const char* first, const char* second) {
        CHECK_EQUAL(0, dat_registry_providers_related(first, second, &answer));
        return answer;
    };
    CHECK_EQUAL(DAT_HA_TRUE, ask("a", "b"));
    CHECK_EQUAL(DAT_HA_FALSE, ask("b", "c"));
    CHECK_EQUAL(DAT_HA_CONFLICTING, ask("a", "c"));
    CHECK_EQUAL(DAT_HA_FALSE, ask("mute", "a"));
    CHECK_EQUAL(DAT_HA_UNKNOWN, ask("mute", "mute"));
    CHECK_EQUAL(not_registered, dat_registry_providers_related("a", "none", &answer));
    CHECK_EQUAL(0x80060026, dat_registry_providers_related("a", nullptr, &answer));
    CHECK_EQUAL(0x80060027, dat_registry_providers_related("a", "b", nullptr));
    CHECK_EQUAL(0, counts.open_ias.load());
}

}  // namespace
}  // namespace dapple::test
