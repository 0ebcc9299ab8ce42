// Guarantee 9: idle costs nothing, and the host process is left alone.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Finds the library's threads: those that start after this object is made.
class LibraryThreads {
public:
    LibraryThreads() {
        // ThreadSanitizer starts a thread of its own along with the program's first.
        pid_t first = 0;
        Thread([&] { first = thread_id(); }).join();
        sleep_until([&] { return std::ranges::count(before_ = list_threads(), first) == 0; },
                    "a joined thread to go");
    }

    std::vector<pid_t> list() const {
        std::vector<pid_t> now = list_threads();
        std::erase_if(now, [&](pid_t each) { return std::ranges::count(before_, each) > 0; });
        return now;
    }

    // Changes whenever one of them runs. Empty if one is running now.
    std::string activity() const {
        std::string all = "asleep";
        for (const pid_t thread : list()) {
            if (!thread_status(thread, "State").starts_with("S")) return "";
            all += text(" ", thread, ":", thread_status(thread, "voluntary_ctxt_switches"));
        }
        return all;
    }

private:
    std::vector<pid_t> before_;
};

// Uses each kind of memory and operation, with polling and with waiting.
void exercise(Pair& pair) {
    exchange(pair);
    const Buffer here = pair.a.buffer(256 * kib);
    for (const Memory memory : both_memories) {
        const Buffer there = pair.b.buffer(here.size, memory);
        for (const Op op : pair.a.operations()) {
            if (takes_receive(op)) pair.server.receive(there);
            pair.client.polling().perform(
                {op, is_atomic(op) ? here.first(8) : here, there.remote()});
            if (takes_receive(op)) pair.server.receives.polling().expect_completion(0);
        }
    }
}

std::string process_settings() {
    std::string all;
    for (int signal = 1; signal < NSIG; ++signal) {
        struct sigaction action {};
        if (sigaction(signal, nullptr, &action) != 0) continue;
        all += text("signal ", signal, ": ", reinterpret_cast<void*>(action.sa_handler), "\n");
    }
    for (const char* field : {"SigBlk", "Umask", "Cpus_allowed", "NoNewPrivs"}) {
        all += text(field, ": ", thread_status(thread_id(), field), "\n");
    }
    all += text("dumpable: ", prctl(PR_GET_DUMPABLE), "\nslack: ", prctl(PR_GET_TIMERSLACK), "\n");
    for (char** variable = environ; *variable != nullptr; ++variable) all += text(*variable, "\n");
    return all + read_file("/proc/self/limits");
}

std::string target_of(const std::string& descriptor) {
    std::array<char, 256> path{};
    const ssize_t size =
        readlink(("/proc/self/fd/" + descriptor).c_str(), path.data(), path.size());
    return {path.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

DAPPLE_IA_TEST(idle_connections_wake_no_thread) {
    using namespace std::chrono_literals;
    set_setting("DAPL_PEER_TIMEOUT_MS", "3600000");  // on verbs, an idle connection is probed
    const LibraryThreads library_threads;
    Pair pair;
    const Listener listener(pair.b);
    exercise(pair);
    pair.server.receive({});
    Thread waiter([&] {
        DAT_EVENT event;
        DAT_COUNT more = 0;
        CHECK_OK(dat_evd_wait(pair.server.receives.handle, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    });

    // The traffic's timers may still be running out, so any one quiet stretch will do.
    const Deadline deadline;
    bool quiet = false;
    while (!quiet && !deadline.passed()) {
        settle(50ms);
        const std::string before = library_threads.activity();
        if (before.empty()) continue;
        settle(1200ms);
        quiet = library_threads.activity() == before;
    }
    pair.client.perform({Op::send});
    CHECK(quiet);
}

// This does not apply to verbs: there a wait involves no thread of the library.
DAPPLE_IA_TEST(waits_that_time_out_wake_no_thread, on_soft) {
    const LibraryThreads library_threads;
    Pair pair;
    exercise(pair);
    // Both ends wait, since what one says of its own sleep must not look like traffic to the other.
    const auto wait_in_vain = [&] {
        for (const Endpoint& end : {pair.client, pair.server}) {
            DAT_EVENT event;
            DAT_COUNT more = 0;
            CHECK_RETURNS(DAT_TIMEOUT_EXPIRED,
                          dat_evd_wait(end.receives.handle, 6'000, 1, &event, &more));
        }
    };
    bool quiet = false;
    for (const Deadline deadline; !quiet && !deadline.passed();) {
        const std::string before = library_threads.activity();
        // Enough for one of them to spin for the longest time.
        for (int i = 0; i < 40; ++i) wait_in_vain();
        quiet = !before.empty() && library_threads.activity() == before;
    }
    CHECK(quiet);
}

DAPPLE_IA_TEST(handlers_limits_and_settings_are_unchanged) {
    rlimit files{};
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = 256;  // below the hard limit, so that a raise would show
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
    const LibraryThreads library_threads;
    const std::string before = process_settings();
    Pair pair;
    exercise(pair);
    CHECK_EQUAL(before, process_settings());
}

DAPPLE_IA_TEST(library_threads_block_signals) {
    const LibraryThreads library_threads;
    Pair pair;
    exercise(pair);
    CHECK(!library_threads.list().empty());
    for (const pid_t thread : library_threads.list()) {
        const std::optional<uint64_t> blocked = blocked_signals(thread);
        if (!blocked) continue;
        for (const int signal :
             {SIGHUP, SIGINT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGPROF, SIGRTMIN + 1}) {
            const Context context("signal ", signal);
            CHECK((*blocked >> (signal - 1) & 1) != 0);
        }
    }
}

DAPPLE_IA_TEST(nothing_is_written_when_all_is_well) {
    unsetenv("DAPL_DBG_TYPE");
    const Capture output(STDOUT_FILENO);
    const Capture errors(STDERR_FILENO);
    {
        Pair pair;
        exercise(pair);
        pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
    CHECK_EQUAL("", output.text());
    CHECK_EQUAL("", errors.text());
}

DAPPLE_IA_TEST(errors_and_traces_stay_off_standard_output) {
    set_setting("DAPL_DBG_TYPE", "0xffffffff");
    set_setting("DAT_DBG_TYPE", "0xffffffff");
    const Capture output(STDOUT_FILENO);
    const Capture errors(STDERR_FILENO);
    {
        Pair pair;
        exercise(pair);
        pair.client.post({Op::read,
                          pair.a.buffer(8),
                          {.virtual_address = 8, .segment_length = 8, .rmr_context = 1}});
        pair.client.connection.expect_end();
    }
    CHECK_EQUAL("", output.text());
    CHECK(!errors.text().empty());
}

DAPPLE_IA_TEST(descriptors_close_on_exec_and_name_no_file) {
    const std::vector<std::string> before = list_directory("/proc/self/fd");
    Pair pair;
    const Listener listener(pair.b);
    exercise(pair);
    for (const std::string& descriptor : list_directory("/proc/self/fd")) {
        const int flags = fcntl(std::stoi(descriptor), F_GETFD);
        if (flags < 0 || std::ranges::count(before, descriptor) > 0) continue;
        const std::string target = target_of(descriptor);
        const Context context(target);
        CHECK((flags & FD_CLOEXEC) != 0);
        CHECK(!target.starts_with("/") || target.starts_with("/memfd:") ||
              target.starts_with("/dev/infiniband/") || target.starts_with("/proc/"));
    }
    CHECK_EQUAL(0, count_mappings("/dev/shm/"));
}

DAPPLE_IA_TEST(threads_descriptors_and_mappings_go_with_the_ia) {
    const bool is_soft = Adapter().is_soft();
    if (!is_soft) Pair();  // librdmacm keeps each device open once it has used it
    const LibraryThreads library_threads;
    const int descriptors = count_descriptors();
    {
        Pair pair;
        const Listener listener(pair.b);
        exercise(pair);
        start_connect(pair.a.endpoint(), listener.service);
        listener.next_request();
    }
    CHECK_EQUAL(descriptors, count_descriptors());
    CHECK_EQUAL(0, count_mappings("/memfd:"));
    // The kernel lists a thread for a moment after it has been joined.
    sleep_until([&] { return library_threads.list().empty(); }, "the library's threads to go");
}

DAPPLE_IA_TEST(a_connection_costs_at_most_one_descriptor) {
    constexpr int count = 40;
    const Pair pair;
    const Listener listener(pair.b);
    const int before = count_descriptors();
    std::vector<std::pair<Endpoint, Endpoint>> ends;
    ends.reserve(count);
    for (int i = 0; i < count; ++i) {
        ends.emplace_back(pair.a.endpoint(sharing_evds(pair.client)),
                          pair.b.endpoint(sharing_evds(pair.server)));
    }
    CHECK_AT_MOST(before, count_descriptors());
    for (const auto& [client, server] : ends) connect(client, listener, server);
    CHECK_AT_MOST(before + 2 * count, count_descriptors());
}

// Debian's uDAPL has the same library names, and would pass many of these tests.
DAPPLE_IA_TEST(the_libraries_under_test_are_dapples) {
    CHECK(dlsym(RTLD_DEFAULT, "dapple_open_failure") != nullptr);
    const Pair pair;
    CHECK(!pair.a.attribute(DAPPLE_ATTR_TRANSPORT).empty());
    if (ia_name() == "dapl-shm") CHECK_EQUAL("shm", pair.client.link());
    if (ia_name() == "dapl-tcp") CHECK_EQUAL("tcp", pair.client.link());
    if (!pair.a.is_soft()) CHECK_EQUAL("verbs", pair.client.link());
}

}  // namespace dapple::test
