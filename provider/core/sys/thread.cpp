#include "provider/core/sys/thread.hpp"

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <memory>
#include <tuple>

#include "dat/common/log.hpp"
#include "dat/common/settings.hpp"
#include "dat/common/signals_blocked.hpp"
#include "dat/common/status.hpp"
#include "dat/common/tsan.hpp"
#include "provider/core/sys/basics.hpp"

namespace dapple {
namespace {

// The C library takes a thread's thread-local variables out of its stack.
size_t thread_local_bytes() noexcept {
    size_t total = 0;
    const auto add = [](dl_phdr_info* object, size_t /*size*/, void* sum) {
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            if (segment.p_type == PT_TLS) *static_cast<size_t*>(sum) += segment.p_memsz;
        }
        return 0;
    };
    dl_iterate_phdr(add, &total);
    return total;
}

// Batch systems set the stack limit, which is the default size, to a job's whole memory. The limit
// here is the usual default, as a proxy agent runs the program's own code.
class StackAttributes : NonCopyable {
public:
    StackAttributes() noexcept {
        constexpr size_t largest_stack = 8 << 20;
        pthread_attr_init(&attributes_);
        pthread_attr_getstacksize(&attributes_, &size_);
        size_ = std::min(size_, largest_stack + thread_local_bytes());
        pthread_attr_setstacksize(&attributes_, size_);
    }
    ~StackAttributes() { pthread_attr_destroy(&attributes_); }

    const pthread_attr_t* get() const noexcept { return &attributes_; }
    size_t size() const noexcept { return size_; }

private:
    pthread_attr_t attributes_{};
    size_t size_ = 0;
};

struct ThreadStart {
    const char* name;
    std::function<void()> body;
};

void* run_thread(void* argument) {
    const tsan::Hidden hidden;
    const std::unique_ptr<ThreadStart> start(static_cast<ThreadStart*>(argument));
    pthread_setname_np(pthread_self(), start->name);
    start->body();
    return nullptr;
}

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

// A filter may kill the process for a call, as systemd's SystemCallFilter=~@resources does for
// sched_setattr, and there is no way to ask it first.
bool has_system_call_filter() noexcept { return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0; }

// Lets a new thread preempt a spinning one whose scheduling it has inherited. A real-time thread
// needs a higher priority for that. Since Linux 6.12 an ordinary one needs a shorter time slice,
// which gets it no more of the processor. Older kernels ignore the slice. Only the priority
// is essential, so only that is asked for under a filter.
bool preempt_creator() noexcept {
    Scheduling own = scheduling();
    if (is_real_time(own)) {
        ++own.priority;
    } else if (own.policy == SCHED_OTHER && !has_system_call_filter()) {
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

bool Thread::is_current() const noexcept {
    return handle_ && pthread_equal(*handle_, pthread_self()) != 0;
}

void Thread::join() noexcept {
    const Uncancellable uncancellable;
    if (handle_) pthread_join(*handle_, nullptr);
    handle_.reset();
}

void Thread::detach() noexcept {
    if (handle_) pthread_detach(*handle_);
    handle_.reset();
}

Thread start_thread(const char* name, std::function<void()> body) {
    auto start = std::make_unique<ThreadStart>(ThreadStart{name, std::move(body)});
    const SignalsBlocked inherited;
    const StackAttributes stack;
    pthread_t handle{};
    if (const int problem = pthread_create(&handle, stack.get(), run_thread, start.get())) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
             "cannot start a thread with %zu KiB of stack: %s; check ulimit -u and ulimit -v",
             stack.size() >> 10, errno_text(problem).c_str());
    }
    std::ignore = start.release();  // to the thread
    Thread thread;
    thread.handle_ = handle;
    return thread;
}

pid_t kernel_thread_id() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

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
