// The machine's own limits, for scripts/bench: limits KIND CPU CPU MILLISECONDS.
//
// KIND is line, vm-write or socket (microseconds one way, for 8 bytes bounced between two pinned
// processes), or memcpy, ring or stream (microseconds for 1 MiB: copied once, copied into and out
// of a bare ring, or sent through a bare socket). Prints the median over batches.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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

constexpr std::size_t mebibyte = 1 << 20;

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

// Times step(child) while a child process runs serve(parent) again and again.
template <typename Serve, typename Step>
double with_child(const Terms& terms, int batch, Serve serve, Step step) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pin(terms.cpus[1]);
        for (;;) serve(parent);
    }
    std::signal(SIGCHLD, [](int) { _exit(1); });  // the child failed, and has said why
    prctl(PR_SET_PTRACER, child);                 // Yama lets only a parent write to its child
    const double each = median_microseconds(terms, batch, [&] { step(child); });
    std::signal(SIGCHLD, SIG_DFL);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return each;
}

// give(side, peer, round) sends from a side, and take(side, round) spins there until it arrives.
template <typename Give, typename Take>
double bounce(const Terms& terms, int batch, Give give, Take take) {
    std::uint64_t round = 0;
    const auto answer = [&](pid_t parent) {
        take(1, ++round);
        give(1, parent, round);
    };
    const auto ask = [&](pid_t child) {
        give(0, child, ++round);
        take(0, round);
    };
    return with_child(terms, batch, answer, ask) / 2;
}

struct alignas(256) Line {
    Word word;
};

template <typename T>
T& shared() {
    void* memory =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return *static_cast<T*>(memory);
}

void spin(const Word& word, std::uint64_t value) {
    while (word.load(std::memory_order_acquire) != value) continue;
}

double cache_line(const Terms& terms) {
    auto& lines = shared<std::array<Line, 2>>();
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

std::array<int, 2> connected_sockets() {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* const name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, name, size) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, name, &size) == 0,
            "listen");
    std::array ends{socket(AF_INET, SOCK_STREAM, 0), -1};
    require(connect(ends[0], name, size) == 0, "connect");
    ends[1] = accept(listener, nullptr, nullptr);
    for (const int on = 1; const int end : ends) {
        require(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "setsockopt");
    }
    return ends;
}

double raw_socket(const Terms& terms) {
    const auto ends = connected_sockets();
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

double raw_stream(const Terms& terms) {
    const auto ends = connected_sockets();
    // As Dapple chooses within a host.
    constexpr std::string_view plainest = "reno";
    setsockopt(ends[0], IPPROTO_TCP, TCP_CONGESTION, plainest.data(), plainest.size());
    std::vector<char> buffer(mebibyte, 1);
    const auto move_all = [&](auto call, int end) {
        for (std::size_t done = 0; done < buffer.size();) {
            const ssize_t moved = call(end, &buffer[done], buffer.size() - done, MSG_DONTWAIT);
            require(moved > 0 || errno == EAGAIN, "a stream");
            done += std::max<ssize_t>(moved, 0);
        }
    };
    return with_child(
        terms, 16, [&](pid_t) { move_all(recv, ends[1]); },
        [&](pid_t) { move_all(send, ends[0]); });
}

using Piece = std::array<std::uint64_t, 4096>;

// Not by memcpy, whose `rep movsb` is slow on lines that another core holds.
#if defined(__x86_64__)
[[gnu::target_clones("avx2", "default")]]
#endif
void copy_piece(Piece& to, const Piece& from) {
    using Vector = std::uint64_t __attribute__((vector_size(32)));
    for (std::size_t word = 0; word < to.size(); word += sizeof(Vector) / sizeof to[0]) {
        Vector vector;
        std::memcpy(&vector, &from[word], sizeof vector);
        std::memcpy(&to[word], &vector, sizeof vector);
        asm volatile("");  // keeps the compiler from making a memcpy of the loop
    }
}

// Both cores copy at once, with nothing else to do.
double bare_ring(const Terms& terms) {
    constexpr std::size_t pieces = mebibyte / sizeof(Piece);
    struct Ring {
        std::array<Piece, pieces> places;
        Line written;
        Line read;
    };
    auto& ring = shared<Ring>();
    std::vector<Piece> buffer(pieces, Piece{1});
    std::uint64_t count = 0;
    const auto drain = [&](pid_t) {
        while (ring.written.word.load(std::memory_order_acquire) == count) continue;
        copy_piece(buffer[count % pieces], ring.places[count % pieces]);
        ring.read.word.store(++count, std::memory_order_release);
    };
    const auto fill = [&](pid_t) {
        while (count - ring.read.word.load(std::memory_order_acquire) == pieces) continue;
        copy_piece(ring.places[count % pieces], buffer[count % pieces]);
        ring.written.word.store(++count, std::memory_order_release);
    };
    return with_child(terms, 8 * pieces, drain, fill) * pieces;
}

double copy(const Terms& terms) {
    const std::vector<char> from(mebibyte, 1);
    std::vector<char> to(from.size());
    return median_microseconds(terms, 4, [&] {
        std::memcpy(to.data(), from.data(), from.size());
        asm volatile("" : : "r"(to.data()) : "memory");  // keeps the copy
    });
}

void limits(int argc, char** argv) {
    if (argc != 5) fail("give the kind of limit, two CPUs and the milliseconds");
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
                         : kind == "ring"     ? bare_ring
                         : kind == "stream"   ? raw_stream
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
