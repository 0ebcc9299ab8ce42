// The machine's own limits, for scripts/bench: limits KIND CPU CPU MILLISECONDS.
//
// KIND is line, vm-write or socket (microseconds one way, for 8 bytes bounced between two pinned
// processes), or memcpy (microseconds to copy 1 MiB). Prints the median over batches.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <vector>

#include "dtest/common/command.hpp"

namespace dapple::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Word = std::atomic<std::uint64_t>;

struct Terms {
    int cpus[2];
    std::chrono::milliseconds duration;
};

void require(bool condition, const char* call) {
    if (!condition) fail("%s: %s", call, std::strerror(errno));
}

void pin(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0, "sched_setaffinity");
}

template <typename Step>
double median_microseconds(const Terms& terms, int batch, Step step) {
    std::vector<double> batches;
    const auto end = Clock::now() + terms.duration;
    do {
        const auto start = Clock::now();
        for (int i = 0; i < batch; ++i) step();
        batches.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    } while (Clock::now() < end);
    std::ranges::sort(batches);
    return batches[batches.size() / 2] / batch;
}

// give(side, peer, round) sends from a side, and take(side, round) spins there until it arrives.
template <typename Give, typename Take>
double bounce(const Terms& terms, int batch, Give give, Take take) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pin(terms.cpus[1]);
        for (std::uint64_t round = 1;; ++round) {
            take(1, round);
            give(1, parent, round);
        }
    }
    std::signal(SIGCHLD, [](int) { _exit(1); });  // the child failed, and has said why
    prctl(PR_SET_PTRACER, child);                 // Yama lets only a parent write to its child
    std::uint64_t round = 0;
    const double round_trip = median_microseconds(terms, batch, [&] {
        give(0, child, ++round);
        take(0, round);
    });
    std::signal(SIGCHLD, SIG_DFL);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return round_trip / 2;
}

void spin(const Word& word, std::uint64_t value) {
    while (word.load(std::memory_order_acquire) != value) continue;
}

double cache_line(const Terms& terms) {
    struct alignas(256) Line {
        Word word;
    };
    void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED, "mmap");
    Line* lines = static_cast<Line*>(page);
    return bounce(
        terms, 256,
        [&](int side, pid_t, std::uint64_t round) {
            lines[1 - side].word.store(round, std::memory_order_release);
        },
        [&](int side, std::uint64_t round) { spin(lines[side].word, round); });
}

double vm_write(const Terms& terms) {
    static Word word;  // at one address in both processes
    return bounce(
        terms, 16,
        [](int, pid_t peer, std::uint64_t round) {
            const iovec from{&round, sizeof round};
            const iovec to{&word, sizeof round};
            require(process_vm_writev(peer, &from, 1, &to, 1, 0) > 0, "process_vm_writev");
        },
        [](int, std::uint64_t round) { spin(word, round); });
}

double raw_socket(const Terms& terms) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* const name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, name, size) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, name, &size) == 0,
            "listen");
    int ends[2] = {socket(AF_INET, SOCK_STREAM, 0), -1};
    require(connect(ends[0], name, size) == 0, "connect");
    ends[1] = accept(listener, nullptr, nullptr);
    for (const int on = 1; const int end : ends) {
        require(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "setsockopt");
    }
    return bounce(
        terms, 4,
        [&](int side, pid_t, std::uint64_t round) {
            require(send(ends[side], &round, sizeof round, 0) == sizeof round, "send");
        },
        [&](int side, std::uint64_t round) {
            while (recv(ends[side], &round, sizeof round, MSG_DONTWAIT) < 0) {
                require(errno == EAGAIN, "recv");
            }
        });
}

double copy(const Terms& terms) {
    const std::vector<char> from(1 << 20, 1);
    std::vector<char> to(from.size());
    return median_microseconds(terms, 4, [&] {
        std::memcpy(to.data(), from.data(), from.size());
        asm volatile("" : : "r"(to.data()) : "memory");  // keeps the copy
    });
}

void limits(int argc, char** argv) {
    if (argc != 5) fail("give line, vm-write, socket or memcpy, two CPUs and the milliseconds");
    const auto cpu = [&](int i) {
        return static_cast<int>(parse_number("CPU", argv[i], 0, CPU_SETSIZE - 1));
    };
    const Terms terms{{cpu(2), cpu(3)},
                      std::chrono::milliseconds(parse_number("MILLISECONDS", argv[4], 1, 60'000))};
    const std::string_view kind = argv[1];
    const auto measure = kind == "line"       ? cache_line
                         : kind == "vm-write" ? vm_write
                         : kind == "socket"   ? raw_socket
                         : kind == "memcpy"   ? copy
                                              : nullptr;
    if (measure == nullptr) fail("no limit is called %s", argv[1]);
    pin(terms.cpus[0]);
    std::printf("%.6g\n", measure(terms));
}

}  // namespace
}  // namespace dapple::tools

int main(int argc, char** argv) {
    return dapple::tools::run_command("limits", dapple::tools::limits, argc, argv);
}
