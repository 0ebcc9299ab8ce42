// Finding dat.conf, the devices in sysfs, and the provider list.
#include "dat/registry/catalogue.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "dat/registry/builtin.hpp"
#include "dat/registry/devices.hpp"
#include "tests/registry/site.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

std::string names_of(const std::vector<registry::Entry>& entries) {
    std::string names;
    for (const auto& entry : entries) names += entry.name + '(' + entry.parameters + ')';
    return names;
}

struct ProviderList {
    ProviderList() {
        for (size_t index = 0; index < infos.size(); ++index) pointers[index] = &infos[index];
    }
    DAT_RETURN fill(DAT_COUNT capacity) {
        return dat_registry_list_providers(capacity, &count, pointers.data());
    }

    std::array<DAT_PROVIDER_INFO, 8> infos{};
    std::array<DAT_PROVIDER_INFO*, 8> pointers{};
    DAT_COUNT count = -1;
};

DAPPLE_TEST(the_first_file_that_exists_is_used) {
    const Site site;
    const std::vector paths = {site.path("a/dat.conf"), site.path("b"), site.path("c")};
    CHECK_EQUAL(site.path(), registry::find_source(paths).path);
    unsetenv("DAT_OVERRIDE");
    CHECK_EQUAL("", registry::find_source(paths).path);
    site.write("c", "third");
    CHECK_EQUAL("third", registry::find_source(paths).file.text);
    site.write("b", "");
    CHECK_EQUAL(site.path("b"), registry::find_source(paths).path);

    const auto standard = registry::standard_paths();
    CHECK_EQUAL("/etc/dat.conf", standard.at(standard.size() - 2));
    CHECK_EQUAL("/etc/rdma/dat.conf", standard.back());
}

DAPPLE_TEST(an_unusable_override_is_explained_and_not_replaced) {
    const Site site;
    const std::array<std::pair<std::string, const char*>, 3> cases = {{
        {site.path("absent"), "No such file"},
        {site.path("."), "Is a directory"},
        {"/dev/zero", "larger than the limit"},
    }};
    for (const auto& [path, cause] : cases) {
        setenv("DAT_OVERRIDE", path.c_str(), 1);
        ProviderList list;
        CHECK_EQUAL(0, list.fill(8));
        CHECK_EQUAL(0, list.count);
        CHECK_EQUAL(not_registered, try_open("x"));
        CHECK_CONTAINS(dapple_open_failure(), path + ": ");
        CHECK_CONTAINS(dapple_open_failure(), cause);
    }
}

DAPPLE_TEST(a_file_that_can_be_read_only_once_stays_in_force) {
    const Site site(entry_line("filed"));
    CHECK_EQUAL(0, try_open("filed"));
    unlink(site.path().c_str());
    CHECK_EQUAL(0, try_open("filed"));

    std::array<int, 2> ends{};
    CHECK_EQUAL(0, pipe(ends.data()));
    const std::string line = entry_line("piped");
    CHECK_EQUAL(line.size(), write(ends[1], line.data(), line.size()));
    close(ends[1]);
    setenv("DAT_OVERRIDE", text("/proc/self/fd/", ends[0]).c_str(), 1);
    CHECK_EQUAL(0, try_open("piped"));
    CHECK_EQUAL(0, try_open("piped"));
}

DAPPLE_TEST(the_list_is_the_files_in_order) {
    const Site site(entry_line("z") +
                    entry_line("old", "", "libold.so", "u1.2 threadsafe default") +
                    entry_line("z", "", "libother.so") + entry_line("a"));
    ProviderList list;
    CHECK_EQUAL(0, list.fill(8));
    CHECK_EQUAL(3, list.count);
    CHECK_EQUAL("z", list.infos[0].ia_name);
    CHECK_EQUAL("old 1.2 1",
                text(list.infos[1].ia_name, " ", list.infos[1].dapl_version_major, ".",
                     list.infos[1].dapl_version_minor, " ", list.infos[1].is_thread_safe));
    CHECK_EQUAL("a", list.infos[2].ia_name);

    CHECK_EQUAL(0, list.fill(2));
    CHECK_EQUAL(2, list.count);
    CHECK_EQUAL(0x80060025, list.fill(0));
    CHECK_EQUAL(3, list.count);
    CHECK_EQUAL(0x80060026, dat_registry_list_providers(8, nullptr, list.pointers.data()));
    list.pointers[1] = nullptr;
    CHECK_EQUAL(0x80060027, list.fill(8));
}

DAPPLE_TEST(a_files_faults_are_logged_once_and_briefly) {
    std::string file = entry_line("good");
    for (int line = 0; line < 50; ++line) file += "nonsense\n";
    const Site site(file);
    const Capture output(STDOUT_FILENO);
    const Capture log(STDERR_FILENO);
    for (int round = 0; round < 3; ++round) CHECK_EQUAL(0, try_open("good"));
    CHECK_EQUAL(11, count_lines(log.text()));
    CHECK_CONTAINS(log.text(), site.path() + ":2: skipped: expected 8 fields");
    CHECK_CONTAINS(log.text(), "40 more faults");
    CHECK_EQUAL("", output.text());
}

DAPPLE_TEST(with_no_file_the_builtin_names_end_the_list) {
    const registry::Catalogue catalogue({});
    CHECK_EQUAL(names_of(registry::device_entries()) +
                    "dapl-soft(127.0.0.1 0)dapl-shm(127.0.0.1 0 shm)dapl-tcp(127.0.0.1 0 tcp)",
                names_of(catalogue.listed()));
    CHECK_CONTAINS(catalogue.explain_absence({"x"}), "there is no dat.conf");
}

DAPPLE_TEST(builtin_names_take_an_address_and_yield_to_the_file) {
    const registry::Catalogue catalogue({"f", {entry_line("dapl-shm", "mine")}});
    const auto served = [&](const char* name) { return names_of(catalogue.candidates({name})); };
    CHECK_EQUAL("dapl-shm(mine)", served("dapl-shm"));
    CHECK_EQUAL("dapl-soft:eth0(eth0 0)", served("dapl-soft:eth0"));
    CHECK_EQUAL("dapl-tcp:2001:db8::1(2001:db8::1 0 tcp)", served("dapl-tcp:2001:db8::1"));
    for (const char* name : {"dapl-soft:", "dapl-soft:a b", "dapl-softer", "dapl-", ""}) {
        CHECK_EQUAL("", served(name));
    }
    for (const char* name : {"dapl-soft:", "dapl-tcp:a b"}) {
        CHECK_CONTAINS(catalogue.explain_absence({name}), "followed by an interface or address");
    }
}

DAPPLE_TEST(usable_devices_become_entries) {
    const Site site;
    const auto add_device = [&](const std::string& name, const std::string& node, bool has_node) {
        site.write("sys/class/infiniband/" + name + "/node_type", "1: CA\n");
        site.write("sys/class/infiniband_verbs/" + node + "/ibdev", name + '\n');
        if (has_node) site.write("dev/infiniband/" + node, "");
    };
    const auto add_interface = [&](const std::string& name, const std::string& state,
                                   const std::string& link) {
        if (!state.empty()) site.write("sys/class/net/" + name + "/operstate", state + '\n');
        site.write("sys/class/infiniband/" + link, name + '\n');
    };
    CHECK_CONTAINS(registry::describe_devices("ib0 0", site.path("")), "no RDMA device;");

    add_device("hca2", "uverbs0", true);
    add_interface("ib0", "down", "hca2/device/net/ib0");
    add_interface("ib1", "up", "hca2/device/net/ib1");
    add_device("hca10", "uverbs1", true);
    add_interface("eth4", "up", "hca10/ports/1/gid_attrs/ndevs/0");
    add_interface("eth4", "up", "hca10/ports/1/gid_attrs/ndevs/1");
    add_interface("eth4.7", "up", "hca10/ports/1/gid_attrs/ndevs/4");
    add_interface("elsewhere", "", "hca10/ports/2/gid_attrs/ndevs/0");
    add_device("hidden", "uverbs2", false);
    add_interface("eth9", "up", "hidden/parent");

    CHECK_EQUAL("ofa-v2-ib1(ib1 0)ofa-v2-eth4(eth4 0)ofa-v2-eth4.7(eth4.7 0)ofa-v2-ib0(ib0 0)",
                names_of(registry::device_entries(site.path(""))));
    CHECK_CONTAINS(registry::describe_devices("eth9 0", site.path("")), "hidden has no node");
    CHECK_CONTAINS(registry::describe_devices("hca2 1", site.path("")), "hca2 is present");
    CHECK_CONTAINS(registry::describe_devices("mlx4_0 1", site.path("")),
                   "named \"mlx4_0\"; the devices are hca2 hca10 hidden");
}

}  // namespace
}  // namespace dapple::test
