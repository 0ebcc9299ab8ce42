// What depends on a recent kernel, with that kernel's call refused as an older one refuses it.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "tests/support/os/filter.hpp"
#include "tests/support/os/sandbox.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

const auto page = static_cast<size_t>(getpagesize());

void refuse_map_queries() {
    constexpr uint32_t procmap_query = 0xc0686611;  // since Linux 6.11
    require_system_call_filters();
    filter_system_call(SYS_ioctl, SECCOMP_RET_ERRNO | ENOTTY, {{1, procmap_query}});
}

uint8_t* map(size_t size, int rights, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1) {
    void* const start = mmap(nullptr, size, rights, flags, file, 0);
    CHECK(start != MAP_FAILED);
    return static_cast<uint8_t*>(start);
}

int temporary_file(size_t size) {
    const int file = fileno(std::tmpfile());
    CHECK_EQUAL(0, ftruncate(file, static_cast<off_t>(size)));
    return file;
}

DAT_RETURN try_register(const Adapter& adapter, void* start, size_t size,
                        DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_ALL_FLAG) {
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    const DAT_RETURN code =
        dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, size, adapter.pz,
                       privileges, DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr);
    return code == DAT_SUCCESS ? dat_lmr_free(lmr) : code;
}

uint64_t bytes_read_by_this_thread() {
    const std::string counts = read_file("/proc/thread-self/io");
    if (!counts.starts_with("rchar:")) skip("the kernel does not count a thread's reads");
    return std::stoull(counts.substr(counts.find(' ')));
}

void expect_bad_page_found(size_t bad, size_t pages) {
    const Adapter adapter("dapl-soft");
    const Context context("page ", bad);
    const Buffer range{.data = map(pages * page, PROT_READ | PROT_WRITE), .size = pages * page};
    range.fill(bad);
    uint8_t* const spoilt = range.data + bad * page;
    const auto expect_refusal = [&](const char* problem, DAT_MEM_PRIV_FLAGS privileges) {
        const Capture log(STDERR_FILENO);
        CHECK_RETURNS(DAT_INVALID_PARAMETER,
                      try_register(adapter, range.data, range.size, privileges));
        CHECK_CONTAINS(log.text(), text(static_cast<void*>(spoilt), " is ", problem));
    };
    CHECK_EQUAL(0, mprotect(spoilt, page, PROT_READ));
    expect_refusal("read-only", DAT_MEM_PRIV_ALL_FLAG);
    CHECK_OK(try_register(adapter, range.data, range.size, DAT_MEM_PRIV_LOCAL_READ_FLAG));
    range.expect_pattern(bad);
    CHECK_EQUAL(0, mprotect(spoilt, page, PROT_NONE));
    expect_refusal("not readable", DAT_MEM_PRIV_LOCAL_READ_FLAG);
    CHECK_EQUAL(0, munmap(spoilt, page));
    expect_refusal("not mapped", DAT_MEM_PRIV_LOCAL_READ_FLAG);
    CHECK(msync(spoilt, page, MS_ASYNC) != 0);
}

}  // namespace

DAPPLE_TEST(a_registration_reads_nothing_of_the_other_mappings) {
    refuse_map_queries();
    const Adapter adapter("dapl-soft");
    constexpr int both = PROT_READ | PROT_WRITE;
    std::array<uint8_t, 64 * kib> on_stack{};
    std::vector<uint8_t> on_heap(on_stack.size());
    const std::array places{on_stack.data(), on_heap.data(), map(mib, both) + 100'000,
                            map(mib, both, MAP_SHARED | MAP_ANONYMOUS),
                            map(mib, both, MAP_SHARED, temporary_file(mib))};
    for (int count = 0; count < 5000; ++count) map(page, count % 2 == 0 ? PROT_READ : both);

    const uint64_t before = bytes_read_by_this_thread();
    for (uint8_t* const place : places) {
        CHECK_OK(try_register(adapter, place, on_stack.size()));
        CHECK_OK(try_register(adapter, place, on_stack.size(), DAT_MEM_PRIV_LOCAL_READ_FLAG));
    }
    // Reading the count is itself a short read.
    CHECK_AT_MOST(512, bytes_read_by_this_thread() - before);
}

// Each page has a process of its own, since the log would fold the lines of one.
DAPPLE_TEST(a_registration_still_finds_each_bad_page_and_changes_nothing) {
    refuse_map_queries();
    constexpr size_t pages = 21;
    for (size_t bad = 0; bad < pages; ++bad) {
        Peer([&](Channel&) { expect_bad_page_found(bad, pages); }).join();
    }
}

// A store to the truncated file would raise SIGBUS, had the registration not seen that it is one.
DAPPLE_TEST(a_registration_still_tells_a_file_from_memory) {
    refuse_map_queries();
    for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
        Adapter a("dapl-shm");
        Adapter b("dapl-shm");
        const Endpoint client = a.endpoint();
        connect(client, b, b.endpoint());
        const int file = temporary_file(37 * page);
        const Buffer whole{.data = map(37 * page, PROT_READ | PROT_WRITE, sharing, file),
                           .size = 37 * page};
        const Buffer target = b.register_memory(whole.fill(1).slice(11 * page, 3 * page));
        CHECK_EQUAL(0, ftruncate(file, 0));
        client.write(a.buffer(page), target.first(page), 1);
        client.requests.expect_completion(1, DAT_DTO_ERR_REMOTE_ACCESS);
    }
}

DAPPLE_TEST(tcp_connects_without_a_limit_on_its_retransmission_timer) {
    constexpr uint32_t tcp_rto_max_ms = 44;  // since Linux 6.15
    require_system_call_filters();
    filter_system_call(SYS_setsockopt, SECCOMP_RET_ERRNO | ENOPROTOOPT, {{2, tcp_rto_max_ms}});
    const Capture log(STDERR_FILENO);
    Adapter a("dapl-tcp");
    Adapter b("dapl-tcp");
    const Endpoint client = a.endpoint();
    const Endpoint server = b.endpoint();
    connect(client, b, server);
    exchange(a, client, b, server);
    CHECK_EQUAL("", log.text());
}

}  // namespace dapple::test
