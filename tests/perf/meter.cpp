// Allocations are counted by standing in for malloc. System calls are counted by syscall user
// dispatch (Linux 5.11), which turns each into a signal; unlike a tracer, it needs no other process
// to be scheduled, so it barely changes the timing that the library sees.
#include "tests/perf/meter.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "tests/support/os/usage.hpp"
#include "tests/support/test.hpp"

#if defined(__x86_64__) && defined(PR_SET_SYSCALL_USER_DISPATCH) && !DAPPLE_SANITIZED
#define DAPPLE_CAN_METER 1
#else
#define DAPPLE_CAN_METER 0
#endif

namespace dapple::test {
namespace {

std::atomic<uint64_t> allocations;
Cost running_cost;
volatile char intercepting = 0;  // the kernel reads this at each system call

#if DAPPLE_CAN_METER
void count_and_perform(int /*signal*/, siginfo_t* call, void* context) {
    intercepting = 0;
    const int saved_errno = errno;
    const auto number = static_cast<size_t>(call->si_syscall);
    if (number != SYS_sched_yield && number != SYS_clock_gettime) {
        ++running_cost.system_calls;
        ++running_cost.calls_by_number[number % running_cost.calls_by_number.size()];
    }
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const long result =
        syscall(call->si_syscall, registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                registers[REG_R10], registers[REG_R8], registers[REG_R9]);
    registers[REG_RAX] = result == -1 ? -errno : result;
    errno = saved_errno;
    intercepting = 1;
}
#endif

}  // namespace

Meter::Meter() {
#if DAPPLE_CAN_METER
    struct sigaction action {};
    action.sa_sigaction = count_and_perform;
    action.sa_flags = SA_SIGINFO;
    CHECK(sigaction(SIGSYS, &action, nullptr) == 0 && sigaction(SIGSYS, nullptr, &action) == 0);
    // The few instructions that return from the handler are exempt.
    if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, action.sa_restorer, 16L,
              &intercepting) != 0) {
        skip("the kernel has no syscall user dispatch");
    }
#else
    skip("counting needs x86-64 and no sanitizer");
#endif
}

void Meter::start() {
    running_cost = {};
    allocations = 0;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    intercepting = 1;
}

Cost Meter::stop() {
    intercepting = 0;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    running_cost.allocations = allocations;
    return running_cost;
}

std::string Cost::describe_calls() const {
    std::string all;
    for (size_t number = 0; number < calls_by_number.size(); ++number) {
        if (calls_by_number[number] == 0) continue;
        all += text(all.empty() ? "" : ", ", number, " x ", calls_by_number[number]);
    }
    return all;
}

}  // namespace dapple::test

#if DAPPLE_CAN_METER
#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-*)
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* old, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
    ++dapple::test::allocations;
    return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
    ++dapple::test::allocations;
    return __libc_calloc(count, size);
}

void* realloc(void* old, size_t size) noexcept {
    ++dapple::test::allocations;
    return __libc_realloc(old, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
    ++dapple::test::allocations;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
    *memory = aligned_alloc(alignment, size);
    return *memory != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)
#pragma GCC visibility pop
#endif
