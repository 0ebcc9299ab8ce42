// The provider list, and a provider that a program registers itself.
#include <dat2/dat_registry.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/api/fixtures.hpp"

namespace dapple::test {

// Open MPI passes an array of 8, and pscom one of 64.
DAPPLE_TEST(a_short_array_gets_the_first_providers) {
    constexpr DAT_COUNT entries = 70;
    const int file = memfd_create("dat.conf", 0);
    for (DAT_COUNT i = 0; i < entries; ++i) {
        dprintf(file, "ia%d u2.0 nonthreadsafe default libdaplsoft.so.2 dapl.2.0 \"\" \"\"\n", i);
    }
    setenv("DAT_OVERRIDE", text("/proc/self/fd/", file).c_str(), 1);
    std::vector<DAT_PROVIDER_INFO> found(entries + 1);
    std::vector<DAT_PROVIDER_INFO*> list;
    list.reserve(found.size());
    for (DAT_PROVIDER_INFO& each : found) list.push_back(&each);

    DAT_COUNT count = 0;
    CHECK_CODE(bad_argument(1), dat_registry_list_providers(0, &count, nullptr));
    CHECK_EQUAL(entries, count);
    CHECK_CODE(bad_argument(2), dat_registry_list_providers(8, nullptr, list.data()));
    for (const DAT_COUNT capacity : {8, 64, entries + 1}) {
        CHECK_OK(dat_registry_list_providers(capacity, &count, list.data()));
        CHECK_EQUAL(std::min(capacity, entries), count);
        CHECK_EQUAL(text("ia", count - 1), found.at(static_cast<size_t>(count - 1)).ia_name);
        CHECK_EQUAL("", found.at(static_cast<size_t>(count)).ia_name);
    }
    CHECK(Adapter(found[0].ia_name).is_soft());
    close(file);
}

DAPPLE_TEST(a_program_registers_a_provider_of_its_own) {
    DAT_PROVIDER table{};
    table.device_name = "own";
    table.ia_open_func = [](auto, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE*) -> DAT_RETURN {
        dapple_report_open_failure("the cable is missing");
        return error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
    };
    const DAT_PROVIDER_INFO info{"own", 2, 0, DAT_THREADSAFE};
    const auto open = [] {
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
        return dat_ia_open("own", 8, &async, &ia);
    };
    CHECK_CODE(bad_argument(1), dat_registry_add_provider(nullptr, &info));
    CHECK_CODE(bad_argument(2), dat_registry_add_provider(&table, nullptr));
    CHECK_OK(dat_registry_add_provider(&table, &info));
    CHECK_RETURNS(DAT_PROVIDER_ALREADY_REGISTERED, dat_registry_add_provider(&table, &info));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, open());
    CHECK_CONTAINS(dapple_open_failure(), "the cable is missing");

    CHECK_OK(dat_registry_remove_provider(&table, &info));
    CHECK_RETURNS(DAT_PROVIDER_NOT_FOUND, open());
    CHECK_RETURNS(DAT_PROVIDER_NOT_FOUND, dat_registry_remove_provider(&table, &info));
}

}  // namespace dapple::test
