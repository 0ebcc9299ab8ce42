// A file of 62 absent devices, as distributions ship, of which MPI opens every one on every rank.
#include <resolv.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "dat/registry/devices.hpp"
#include "tests/registry/site.hpp"
#include "tests/support/dat.hpp"
#include "tests/support/os/sandbox.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/process.hpp"
#include "tests/support/skip.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

constexpr size_t entry_count = 62;

struct Absence {
    std::string library;
    std::string parameters;
    std::string reason;  // how the explanation starts, after the file and line
    DAT_RETURN_TYPE code = DAT_PROVIDER_NOT_FOUND;
};
using Absences = std::vector<Absence>;

std::string name_of(size_t index) { return text("ia", index); }

std::string file_of(const Absences& kinds) {
    std::string file;
    for (size_t index = 0; index < entry_count; ++index) {
        const Absence& kind = kinds[index % kinds.size()];
        file += entry_line(name_of(index), kind.parameters, kind.library);
    }
    return file;
}

std::string explanation(const Site& site, const Absences& kinds, size_t index) {
    return text(site.path(), ":", index + 1, ": ", kinds[index % kinds.size()].reason);
}

// Entries for each of uDAPL's libraries, on a host that has only Dapple's and no device.
Absences real_absences() {
    if (access(built_file("provider/.libs/libdaplofa.so.2").c_str(), F_OK) != 0) {
        skip("openib_cma is not built");
    }
    if (!registry::find_devices().empty()) skip("this host has an RDMA device");
    const std::string no_device = ": this host has no RDMA device; load its driver";
    const auto replaced = [&](const char* library, const char* parameters) {
        return Absence{library, parameters,
                       text("libdaplofa.so.2 (for the absent ", library, ")", no_device),
                       DAT_INTERNAL_ERROR};
    };
    return {
        replaced("/nowhere/libdaploscm.so.2", "mlx4_0 1"),
        replaced("/nowhere/libdaploucm.so.2", "mlx5_1 2"),
        {"/nowhere/libdaplomcm.so.2", "scif0 1",
         "the library /nowhere/libdaplomcm.so.2 is not installed"},
        {"libdaplofa.so.2", "ib0 0", "libdaplofa.so.2" + no_device, DAT_INTERNAL_ERROR},
        {"libdaplofa.so.2", "mic0:ib 1", "libdaplofa.so.2" + no_device, DAT_INTERNAL_ERROR},
    };
}

// The C library reads its resolver's configuration at a thread's first look-up of a host name.
bool has_looked_up_a_host() { return (_res.options & RES_INIT) != 0; }

void check_probing(const Absences& kinds) {
    const Site site(file_of(kinds));
    const Capture output(STDOUT_FILENO);
    const Capture log(STDERR_FILENO);
    const auto probe = [&] {
        for (size_t index = 0; index < entry_count; ++index) {
            CHECK_RETURNS(kinds[index % kinds.size()].code, try_open(name_of(index).c_str()));
            CHECK_CONTAINS(dapple_open_failure(), explanation(site, kinds, index));
        }
    };
    probe();
    const int descriptors = count_descriptors();
    const size_t threads = list_threads().size();
    const int64_t heap = heap_bytes();
    constexpr int64_t rounds = 16;
    for (int64_t round = 0; round < rounds; ++round) probe();
    // Less than the smallest allocation an open; malloc's own caches account for the rest.
    CHECK_AT_MOST(rounds * int64_t{entry_count} * 8, heap_bytes() - heap);
    CHECK_EQUAL(descriptors, count_descriptors());
    CHECK_EQUAL(threads, list_threads().size());
    CHECK(!has_looked_up_a_host());
    CHECK_EQUAL("", output.text());
    CHECK_EQUAL(5, count_lines(log.text()));

    setenv("DAT_DBG_TYPE", "3", 1);
    probe();
    CHECK_EQUAL(5 + entry_count, count_lines(log.text()));
}

DAPPLE_TEST(every_provider_that_starts_is_stopped) {
    const ProviderCounts& counts = provider_counts();
    check_probing({{test_library(), "/nowhere", test_library() + ": the device is unplugged",
                    DAT_INVALID_ADDRESS},
                   {"libnowhere.so.2", "", "the library libnowhere.so.2 is not installed"}});
    CHECK(counts.inits.load() > 0);
    CHECK_EQUAL(counts.inits.load(), counts.finis.load());
}

DAPPLE_TEST(the_real_providers_fail_quietly_and_leak_nothing) {
    check_probing(real_absences());
    CHECK_OK(try_open("dapl-soft"));
}

// Where there is a device, openib_cma gets as far as resolving these, by the same function. The
// caller's thread never enters the resolver for them; tests/sites/names.cpp has a silent server.
DAPPLE_TEST(an_absent_interface_is_not_taken_for_a_host_name) {
    enter_namespaces(CLONE_NEWNET);
    const Site site;
    for (const char* place : {"ib0", "ib1.8001", "eth2", "enp3s0f1"}) {
        const Context context(place);
        CHECK_RETURNS(DAT_INVALID_ADDRESS, try_open(text("dapl-soft:", place).c_str()));
        CHECK(!has_looked_up_a_host());
    }
    try_open("dapl-soft:localhost");
    CHECK(has_looked_up_a_host());
}

DAPPLE_TEST(datinfo_gives_each_entry_its_reason) {
    const Absences kinds = real_absences();
    const Site site(file_of(kinds));
    setenv("LD_LIBRARY_PATH",
           text(built_file("dat/.libs"), ":", built_file("provider/.libs")).c_str(), 1);
    run_command(
        text("'", built_file("dtest/datinfo/datinfo"), "' -v | tr -s ' ' >", site.path("out")));
    const std::string report = read_file(site.path("out"));
    for (size_t index = 0; index < entry_count; ++index) {
        CHECK_CONTAINS(report, text(name_of(index), " fails: ", explanation(site, kinds, index)));
    }
}

DAPPLE_TEST(the_fallback_serves_every_entry) {
    const Site site(file_of(real_absences()));
    setenv("DAPL_FALLBACK", "soft", 1);
    const Capture log(STDERR_FILENO);
    for (size_t index = 0; index < 2 * entry_count; ++index) {
        DAT_IA_HANDLE ia = must_open(name_of(index % entry_count).c_str());
        CHECK_EQUAL("dapl-soft", parameters_of(ia));
        CHECK_OK(close_abruptly(ia));
    }
    CHECK_EQUAL(entry_count, count_lines(log.text()));
}

}  // namespace
}  // namespace dapple::test
