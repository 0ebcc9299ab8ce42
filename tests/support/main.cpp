// The main() of every test program: runs each CppUnit test in a process of its own, under a
// deadline, and prints one line for each. What a test wrote is shown only if it failed.
#include <cppunit/Exception.h>
#include <cppunit/Test.h>
#include <cppunit/TestFailure.h>
#include <cppunit/TestListener.h>
#include <cppunit/TestResult.h>
#include <cppunit/extensions/TestFactoryRegistry.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <system_error>
#include <vector>

#include "tests/support/test.hpp"
#include "tests/support/verdict.hpp"

// These options make a sanitizer's first report fail the test, and let tests fork and exhaust
// memory on purpose.
#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1"; }
extern "C" const char* __ubsan_default_options() { return "halt_on_error=1:print_stacktrace=1"; }
extern "C" const char* __tsan_default_options() {
    return "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0:allocator_may_return_null=1";
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#pragma GCC visibility pop

namespace dapple::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t default_seconds = 120;
constexpr off_t most_output_shown = 16384;

constexpr const char* usage = R"(usage: %s [OPTION]... [SUBSTRING]...
Runs the tests whose names hold any SUBSTRING, or all of them.
  --list          print the names and run nothing
  --except TEXT   leave out the tests whose names hold TEXT
  --verbose       show what tests write as they write it, and their times
  --no-fork       run in this process with no deadline, for a debugger
DAPPLE_TEST_IAS lists the IAs to test, with commas (dapl-shm,dapl-tcp).
DAPPLE_TEST_SLOWDOWN multiplies every deadline (1).
)";

struct Options {
    std::vector<std::string> wanted;
    std::vector<std::string> unwanted;
    bool list = false;
    bool verbose = false;
    bool fork = true;

    bool selects(const std::string& name) const {
        const auto in_name = [&](const std::string& part) { return name.find(part) != name.npos; };
        return (wanted.empty() || std::ranges::any_of(wanted, in_name)) &&
               std::ranges::none_of(unwanted, in_name);
    }
};

struct Outcome {
    Verdict verdict;
    std::string output;
};

template <typename T>
T or_throw(T result, const char* call) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), call);
    return result;
}

class Judge : public CppUnit::TestListener {
public:
    void addFailure(const CppUnit::TestFailure& failure) override {
        const Verdict latest = report(*failure.thrownException());
        if (verdict != Verdict::fail) verdict = latest;
    }

    Verdict verdict = Verdict::pass;
};

Verdict run_here(CppUnit::Test& test) {
    Judge judge;
    CppUnit::TestResult result;
    result.addListener(&judge);
    test.run(&result);
    return judge.verdict;
}

sigset_t awaited_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int each : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, each);
    return signals;
}

[[noreturn]] void become_test(CppUnit::Test& test, int output) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const sigset_t signals = awaited_signals();
    sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    if (output >= 0) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        close(output);
    }
    const Verdict verdict = run_here(test);
    // exit() runs the leak check, whose report would only hide the cause of a failure.
    if (verdict != Verdict::fail) std::exit(static_cast<int>(verdict));
    std::fflush(nullptr);
    _exit(static_cast<int>(verdict));
}

// Returns whether the child ended in time. The child is not reaped, so that no other process can
// take its id before its process group is killed.
bool await_end(pid_t child) {
    const Clock::time_point start = Clock::now();
    const sigset_t signals = awaited_signals();
    for (;;) {
        siginfo_t ended{};
        waitid(P_PID, static_cast<id_t>(child), &ended, WEXITED | WNOHANG | WNOWAIT);
        if (ended.si_pid == child) return true;
        const std::chrono::seconds allowed(bulletin().allowed_seconds * slowdown());
        if (Clock::now() - start > allowed) return false;
        const timespec tick{.tv_sec = 0, .tv_nsec = 250'000'000};
        const int signal = sigtimedwait(&signals, nullptr, &tick);
        if (signal > 0 && signal != SIGCHLD) {
            kill(-child, SIGKILL);
            _exit(128 + signal);
        }
    }
}

std::string tail_of(int file) {
    const off_t size = lseek(file, 0, SEEK_END);
    const off_t start = std::max<off_t>(0, size - most_output_shown);
    std::string tail(static_cast<size_t>(size - start), '\0');
    or_throw(pread(file, tail.data(), tail.size(), start), "pread");
    if (!tail.empty() && tail.back() != '\n') tail += '\n';
    return start > 0 ? "..." + tail : tail;
}

Outcome run_in_child(CppUnit::Test& test, bool verbose) {
    const int output = verbose ? -1 : or_throw(memfd_create("output", 0), "memfd_create");
    if (!verbose) fcntl(output, F_SETFL, O_APPEND);
    const pid_t child = or_throw(fork(), "fork");
    if (child == 0) become_test(test, output);
    setpgid(child, child);

    const bool in_time = await_end(child);
    kill(-child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);

    Outcome outcome{Verdict::fail, verbose ? "" : tail_of(output)};
    if (!verbose) close(output);
    if (!in_time) {
        outcome.output +=
            text("still running after ", bulletin().allowed_seconds * slowdown(), " s");
    } else if (WIFSIGNALED(status)) {
        outcome.output += text("killed by a signal: ", strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) == 0) {
        outcome.verdict = Verdict::pass;
    } else if (WEXITSTATUS(status) == static_cast<int>(Verdict::skip) &&
               bulletin().skip_reason[0] != '\0') {
        outcome.verdict = Verdict::skip;
    } else if (WEXITSTATUS(status) != static_cast<int>(Verdict::fail)) {
        outcome.output += text("exit status ", WEXITSTATUS(status));
    }
    return outcome;
}

// A test's output is indented so that no line of it can be mistaken for a result.
void print_indented(std::string_view lines) {
    while (!lines.empty()) {
        const std::string_view line = lines.substr(0, lines.find('\n'));
        if (!line.empty()) std::printf("    %.*s\n", static_cast<int>(line.size()), line.data());
        lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    }
}

Verdict run_and_print(CppUnit::Test& test, const Options& options) {
    bulletin().allowed_seconds = default_seconds;
    bulletin().skip_reason[0] = '\0';
    bulletin().notes[0] = '\0';
    const Clock::time_point start = Clock::now();
    const Outcome outcome =
        options.fork ? run_in_child(test, options.verbose) : Outcome{run_here(test), ""};

    const std::string name = test.getName();
    switch (outcome.verdict) {
        case Verdict::pass: std::printf("PASS %s\n", name.c_str()); break;
        case Verdict::skip:
            std::printf("SKIP %s: %s\n", name.c_str(), bulletin().skip_reason.data());
            break;
        case Verdict::fail:
            std::printf("FAIL %s\n", name.c_str());
            print_indented(outcome.output);
            break;
    }
    print_indented(bulletin().notes.data());
    if (options.verbose) {
        std::printf("    %.2f s\n", std::chrono::duration<double>(Clock::now() - start).count());
    }
    std::fflush(stdout);
    return outcome.verdict;
}

void collect(CppUnit::Test& test, const Options& options, std::vector<CppUnit::Test*>& selected) {
    for (int i = 0; i < test.getChildTestCount(); ++i) {
        collect(*test.getChildTestAt(i), options, selected);
    }
    const bool is_case = test.getChildTestCount() == 0 && test.countTestCases() == 1;
    if (is_case && options.selects(test.getName())) selected.push_back(&test);
}

bool parse(int argc, char** argv, Options& options) {
    for (int i = 1; i < argc; ++i) {
        const std::string argument = argv[i];
        if (argument == "--list") {
            options.list = true;
        } else if (argument == "--verbose") {
            options.verbose = true;
        } else if (argument == "--no-fork") {
            options.fork = false;
        } else if (argument == "--except" && i + 1 < argc) {
            options.unwanted.emplace_back(argv[++i]);
        } else if (argument.starts_with("--")) {
            return false;
        } else {
            options.wanted.push_back(argument);
        }
    }
    return true;
}

int run_program(const Options& options) {
    // These are static so that a child's leak check finds the tests reachable.
    static const std::unique_ptr<CppUnit::Test> all(
        CppUnit::TestFactoryRegistry::getRegistry().makeTest());
    static std::vector<CppUnit::Test*> selected;
    collect(*all, options, selected);
    if (selected.empty()) throw std::runtime_error("no test has such a name: --list shows them");

    slowdown();  // A bad DAPPLE_TEST_SLOWDOWN fails once here, instead of in every test.
    const sigset_t signals = awaited_signals();
    if (options.fork) sigprocmask(SIG_BLOCK, &signals, nullptr);

    bool failed = false;
    for (CppUnit::Test* test : selected) {
        if (options.list) {
            std::puts(test->getName().c_str());
        } else if (run_and_print(*test, options) == Verdict::fail) {
            failed = true;
        }
    }
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace
}  // namespace dapple::test

int main(int argc, char** argv) {
    try {
        dapple::test::Options options;
        if (dapple::test::parse(argc, argv, options)) return dapple::test::run_program(options);
        std::fprintf(stderr, dapple::test::usage, argv[0]);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    }
    return 2;
}
