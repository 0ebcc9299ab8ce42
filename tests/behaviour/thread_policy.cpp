// Where the library's threads run, and whether they get a processor beside a real-time consumer.
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

std::vector<pid_t> library_threads() {
    std::vector<pid_t> threads = list_threads();
    std::erase_if(threads, [](pid_t thread) {
        std::string name;
        std::ifstream(text("/proc/self/task/", thread, "/comm")) >> name;
        return !name.starts_with("dapple");
    });
    return threads;
}

cpu_set_t cpus_of(pid_t thread) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(thread, sizeof cpus, &cpus);
    return cpus;
}

int last_usable_cpu() {
    const cpu_set_t cpus = cpus_of(0);
    if (CPU_COUNT(&cpus) < 2) skip("this process may use only one CPU");
    int last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &cpus)) --last;
    return last;
}

void become_real_time_on_one_cpu() {
    const sched_param lowest{1};
    if (sched_setscheduler(0, SCHED_FIFO, &lowest) != 0) skip("real-time priority is not allowed");
    keep_to_processor(0);
}

}  // namespace

DAPPLE_IA_TEST(the_setting_gives_the_threads_their_cpus) {
    const int cpu = last_usable_cpu();
    set_setting("DAPL_PROGRESS_CPUS", std::to_string(cpu).c_str());
    keep_to_processor(0);
    const Adapter adapter;
    const auto all_have_moved = [&] {
        const std::vector<pid_t> threads = library_threads();
        return !threads.empty() && std::ranges::all_of(threads, [&](pid_t thread) {
            const cpu_set_t cpus = cpus_of(thread);
            return CPU_COUNT(&cpus) == 1 && CPU_ISSET(cpu, &cpus);
        });
    };
    sleep_until(all_have_moved, "the threads to move");
    const cpu_set_t own = cpus_of(0);
    CHECK(!CPU_ISSET(cpu, &own));
}

DAPPLE_IA_TEST(a_bad_cpu_list_fails_the_open_and_is_named) {
    set_setting("DAT_DBG_TYPE", "3");  // logs every failed open
    for (const char* list : {"one", "1-", "3-1", "0,,1", "99999", "1023"}) {
        const Context context(list);
        set_setting("DAPL_PROGRESS_CPUS", list);
        const Capture errors(STDERR_FILENO);
        std::string name = ia_name();
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
        CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_ia_open(name.data(), 8, &async, &ia));
        CHECK(errors.text().find(text("DAPL_PROGRESS_CPUS is \"", list)) != std::string::npos);
    }
}

DAPPLE_IA_TEST(a_pinned_real_time_program_gets_its_data, on_soft) {
    last_usable_cpu();
    Peer peer([](Channel& parent) {
        keep_to_processor(1);
        Side self(parent);
        const Buffer out = self.buffer(8);
        out.set_word(42);
        self.ep.perform({Op::write, out, parent.get<Buffer>().remote()});
        parent.await();
    });
    become_real_time_on_one_cpu();
    Side self(peer);
    const Buffer in = self.buffer(8);
    peer.put(in);
    // spin_until() would yield, and so let a thread of equal priority run.
    for (const Deadline deadline; in.word() != 42;) CHECK(!deadline.passed());
    peer.notify();
}

DAPPLE_IA_TEST(a_real_time_program_that_would_starve_the_threads_is_told, on_soft) {
    become_real_time_on_one_cpu();
    const sched_param highest{sched_get_priority_max(SCHED_FIFO)};
    // Where this is refused, the threads cannot raise their priority either.
    sched_setscheduler(0, SCHED_FIFO, &highest);
    const rlimit none{0, 0};
    CHECK_EQUAL(0, setrlimit(RLIMIT_RTPRIO, &none));
    const Capture errors(STDERR_FILENO);
    const Adapter adapter;
    CHECK(errors.text().find("name another CPU in DAPL_PROGRESS_CPUS") != std::string::npos);
}

}  // namespace dapple::test
