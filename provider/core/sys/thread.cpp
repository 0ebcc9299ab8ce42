#include "provider/core/sys/thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <system_error>

#include "dat/common/log.hpp"
#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/basics.hpp"

namespace dapple {
namespace {

class SignalsBlocked : NonCopyable {
public:
    SignalsBlocked() noexcept {
        sigset_t all;
        sigfillset(&all);
        // A fault with its signal blocked would kill the process without running the program's
        // handler.
        for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
            sigdelset(&all, fault);
        pthread_sigmask(SIG_SETMASK, &all, &previous_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

private:
    sigset_t previous_{};
};

// This is struct sched_attr, which the C library does not declare.
struct Scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
};

Scheduling scheduling() noexcept {
    Scheduling own{.size = 0,
                   .policy = UINT32_MAX,
                   .flags = 0,
                   .nice = 0,
                   .priority = 0,
                   .runtime_ns = 0,
                   .deadline_ns = 0,
                   .period_ns = 0};
    syscall(SYS_sched_getattr, 0, &own, sizeof own, 0);
    return own;
}

bool is_real_time(const Scheduling& thread) noexcept {
    return thread.policy == SCHED_FIFO || thread.policy == SCHED_RR;
}

// Lets a new thread preempt a spinning one whose scheduling it has inherited. A real-time thread
// needs a higher priority for that. Since Linux 6.12 an ordinary one needs a shorter time slice,
// which gets it no more of the processor. Older kernels ignore the slice.
bool preempt_creator() noexcept {
    Scheduling own = scheduling();
    if (is_real_time(own)) {
        ++own.priority;
    } else if (own.policy == SCHED_OTHER) {
        own.runtime_ns = 100'000;
    } else {
        return false;
    }
    return syscall(SYS_sched_setattr, 0, &own, 0) == 0;
}

bool move_to(const cpu_set_t& cpus) noexcept {
    return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

bool succeeds_in_new_thread(const std::function<bool()>& attempt) {
    bool succeeded = false;
    start_thread("dapple", [&] { succeeded = attempt(); }).join();
    return succeeded;
}

std::optional<cpu_set_t> parse_cpu_list(std::string_view list) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    const char* const end = list.data() + list.size();
    for (const char* next = list.data();; ++next) {
        unsigned first = 0;
        std::from_chars_result parsed = std::from_chars(next, end, first);
        unsigned last = first;
        if (parsed.ec == std::errc() && parsed.ptr != end && *parsed.ptr == '-') {
            parsed = std::from_chars(parsed.ptr + 1, end, last);
        }
        if (parsed.ec != std::errc() || last < first || last >= CPU_SETSIZE) return std::nullopt;
        for (unsigned cpu = first; cpu <= last; ++cpu) CPU_SET(cpu, &cpus);
        next = parsed.ptr;
        if (next == end) return cpus;
        if (*next != ',') return std::nullopt;
    }
}

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
    const SignalsBlocked inherited;
    try {
        return std::thread([name, body = std::move(body)] {
            pthread_setname_np(pthread_self(), name);
            body();
        });
    } catch (const std::system_error& problem) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
             "cannot start a thread: %s; check ulimit -u", problem.what());
    }
}

ThreadPolicy::ThreadPolicy() {
    const std::string_view list = settings::read_text(settings::progress_cpus);
    if (list.empty()) return;
    cpus_ = parse_cpu_list(list);
    if (!cpus_) {
        fail(error(DAT_INVALID_PARAMETER),
             R"(%s is "%s"; write CPU numbers below %d, as in 3 or 0,4-7)",
             settings::progress_cpus.name, std::string(list).c_str(), CPU_SETSIZE);
    }
    if (!succeeds_in_new_thread([this] { return move_to(*cpus_); })) {
        fail(error(DAT_INVALID_PARAMETER),
             R"(%s is "%s", but this process may use none of those CPUs)",
             settings::progress_cpus.name, std::string(list).c_str());
    }
}

void ThreadPolicy::apply() const noexcept {
    if (cpus_) move_to(*cpus_);
    preempt_creator();
}

void ThreadPolicy::warn_if_starved() const {
    if (!is_real_time(scheduling())) return;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    if (cpus_) CPU_OR(&allowed, &allowed, &*cpus_);
    if (CPU_COUNT(&allowed) > 1 || succeeds_in_new_thread(preempt_creator)) return;
    log::warning(
        "this thread has real-time priority on a single CPU, so no data arrives while it spins "
        "outside DAT calls; name another CPU in %s, or raise ulimit -r above its priority",
        settings::progress_cpus.name);
}

}  // namespace dapple
