// The filters and limits that service managers and batch systems impose.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "tests/sites/network.hpp"
#include "tests/support/os/filter.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

void use_both_links(const std::string& place) {
    for (const char* name : {"dapl-shm", "dapl-tcp"}) {
        const Context context(name, place);
        Adapter a(name + place);
        Adapter b(name + place);
        const Endpoint client = a.endpoint();
        const Endpoint server = b.endpoint();
        connect(client, b, server);
        exchange(a, client, b, server);
        for (const Memory memory : both_memories) {
            const Buffer target = b.buffer(mib, memory);
            client.perform({Op::write, a.buffer(mib).fill(3), target.remote()});
            target.expect_pattern(3);
        }
    }
}

}  // namespace

// This is systemd's SystemCallFilter=~@resources, with some of the groups that go with it.
DAPPLE_TEST(no_call_is_made_that_a_services_filter_kills_for) {
    require_system_call_filters();
    for (const long call :
         {SYS_ioprio_set, SYS_mbind, SYS_migrate_pages, SYS_move_pages, SYS_sched_setaffinity,
          SYS_sched_setattr, SYS_sched_setparam, SYS_sched_setscheduler, SYS_set_mempolicy,
          SYS_setpriority, SYS_setrlimit, SYS_mlock, SYS_mlock2, SYS_mlockall, SYS_perf_event_open,
          SYS_bpf, SYS_userfaultfd}) {
        filter_system_call(call, SECCOMP_RET_KILL_PROCESS);
    }
    // The leak check at exit stops the threads with ptrace, and waits for ever if it is killed.
    if (!DAPPLE_SANITIZED) filter_system_call(SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
    use_both_links("");
}

// This is RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6.
DAPPLE_TEST(interfaces_are_found_without_netlink) {
    require_system_call_filters();
    enter_own_site();
    add_interface("net1", "192.0.2.1/24");
    run_command("ip address add 192.0.2.7/24 dev net1");
    filter_system_call(SYS_socket, SECCOMP_RET_ERRNO | EAFNOSUPPORT, {{0, AF_NETLINK}});
    for (const char* place : {"", ":net1", ":192.0.2.7", ":[::]"}) use_both_links(place);
    CHECK_EQUAL("192.0.2.1", host_of(Adapter("dapl-soft:0.0.0.0")));
}

DAPPLE_TEST(without_ipv6_its_wildcard_is_refused_with_the_remedy) {
    require_system_call_filters();
    enter_own_network();
    filter_system_call(SYS_socket, SECCOMP_RET_ERRNO | EAFNOSUPPORT, {{0, AF_INET6}});
    expect_no_open("dapl-soft:[::]", DAT_INVALID_ADDRESS, "write 0.0.0.0");
    use_both_links(":0.0.0.0");
}

// The C library takes this default from `ulimit -s` when a program starts.
DAPPLE_IA_TEST(the_threads_do_not_inherit_a_huge_stack_size) {
    constexpr size_t huge = 4096 * mib;
    Thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first.
    pthread_attr_t defaults;
    CHECK_EQUAL(0, pthread_attr_init(&defaults));
    CHECK_EQUAL(0, pthread_attr_setstacksize(&defaults, huge));
    CHECK_EQUAL(0, pthread_setattr_default_np(&defaults));
    pthread_attr_destroy(&defaults);
    const auto address_space = [] { return kib * std::stoull(thread_status(getpid(), "VmSize")); };
    const size_t before = address_space();
    Adapter adapter;
    adapter.endpoint();  // The progress threads start with its EVDs.
    CHECK_AT_MOST(huge / 2, address_space() - before);
}

}  // namespace dapple::test
