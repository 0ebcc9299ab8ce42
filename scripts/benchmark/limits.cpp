// The machine's own limits, for scripts/bench: limits KIND CPU CPU MILLISECONDS.
//
// These kinds time 8 bytes one way, in a ping-pong between two pinned processes:
//   line        through a shared cache line
//   vm-write    by process_vm_writev, to a process that spins on its memory
//   socket      through a TCP socket that the process polls
//   wake        through an eventfd to a sleeping thread, which shares its CPU with a spinning one
//   woken       the same through a TCP socket
//   woken-ack   the same, and the thread acknowledges each message
// These time 1 MiB: memcpy copies it once, ring copies it into and out of a shared ring, and stream
// sends it through a TCP socket.
//
// The output is the mean, median, p90 and p99, in microseconds.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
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
#include <numeric>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "dtest/common/command.hpp"

namespace dapple::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Word = std::atomic<std::uint64_t>;

constexpr std::size_t mebibyte = 1 << 20;

struct Settings {
    int cpus[2];
    std::chrono::milliseconds duration;
};

// The mean, median, p90 and p99.
using Times = std::array<double, 4>;

Times scaled(Times times, double factor) {
    for (double& time : times) time *= factor;
    return times;
}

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
Times time_batches(const Settings& settings, int batch, Step step) {
    std::vector<double> batches;
    const auto end = Clock::now() + settings.duration;
    do {
        const auto start = Clock::now();
        for (int i = 0; i < batch; ++i) step();
        batches.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    } while (Clock::now() < end);
    std::ranges::sort(batches);
    const std::size_t count = batches.size();
    const double mean =
        std::accumulate(batches.begin(), batches.end(), 0.0) / static_cast<double>(count);
    return scaled({mean, batches[count / 2], batches[count * 9 / 10], batches[count * 99 / 100]},
                  1.0 / batch);
}

// Times step(child) while a child process runs serve(parent) again and again.
template <typename Serve, typename Step>
Times with_child(const Settings& settings, int batch, Serve serve, Step step) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pin(settings.cpus[1]);
        for (;;) serve(parent);
    }
    std::signal(SIGCHLD, [](int) { _exit(1); });  // the child failed, and has said why
    prctl(PR_SET_PTRACER, child);                 // Yama lets only a parent write to its child
    const Times each = time_batches(settings, batch, [&] { step(child); });
    std::signal(SIGCHLD, SIG_DFL);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return each;
}

// post(side, peer, round) sends from a side, and await(side, round) spins there until it arrives.
template <typename Give, typename Take>
Times ping_pong(const Settings& settings, int batch, Give post, Take await) {
    std::uint64_t round = 0;
    const auto answer = [&](pid_t parent) {
        await(1, ++round);
        post(1, parent, round);
    };
    const auto ask = [&](pid_t child) {
        post(0, child, ++round);
        await(0, round);
    };
    return scaled(with_child(settings, batch, answer, ask), 0.5);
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

Times cache_line(const Settings& settings) {
    auto& lines = shared<std::array<Line, 2>>();
    return ping_pong(
        settings, 256,
        [&](int side, pid_t, std::uint64_t round) {
            lines[1 - side].word.store(round, std::memory_order_release);
        },
        [&](int side, std::uint64_t round) { spin(lines[side].word, round); });
}

Times vm_write(const Settings& settings) {
    static Word word;  // at one address in both processes
    return ping_pong(
        settings, 16,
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

Times raw_socket(const Settings& settings) {
    const auto ends = connected_sockets();
    return ping_pong(
        settings, 1,
        [&](int side, pid_t, std::uint64_t round) {
            require(send(ends[side], &round, sizeof round, 0) == sizeof round, "send");
        },
        [&](int side, std::uint64_t round) {
            while (recv(ends[side], &round, sizeof round, MSG_DONTWAIT) < 0) {
                require(errno == EAGAIN, "recv");
            }
        });
}

// Asks for the shortest time slice, as Dapple's progress thread does, so that a wake-up preempts a
// spinning thread. Kernels before 6.12 ignore the slice.
void request_short_time_slice() {
    struct {
        std::uint32_t size = 48;
        std::uint32_t policy = SCHED_OTHER;
        std::uint64_t flags = 0;
        std::int32_t nice = getpriority(PRIO_PROCESS, 0);
        std::uint32_t priority = 0;
        std::uint64_t runtime_ns = 100'000;
        std::uint64_t deadline_ns = 0;
        std::uint64_t period_ns = 0;
    } attributes;
    require(syscall(SYS_sched_setattr, 0, &attributes, 0) == 0, "sched_setattr");
}

void write_word(int fd, std::uint64_t value) {
    require(write(fd, &value, sizeof value) == sizeof value, "write");
}

// Sleeps until words arrive on `fd`, and stores each in `place`. A zero is an acknowledgement.
[[noreturn]] void place_arrivals(int fd, Word& place, bool acknowledge) {
    request_short_time_slice();
    const int epoll = epoll_create1(0);
    epoll_event event{.events = EPOLLIN, .data = {}};
    require(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
    for (std::array<std::uint64_t, 8> words;;) {
        if (epoll_wait(epoll, &event, 1, -1) != 1) continue;
        const ssize_t bytes = read(fd, words.data(), sizeof words);
        require(bytes > 0, "read");
        for (const std::uint64_t word : std::span(words).first(bytes / sizeof words[0])) {
            if (word == 0) continue;
            place.store(word, std::memory_order_release);
            if (acknowledge) write_word(fd, 0);
        }
    }
}

// Each side writes to its descriptor in `out`, and its thread reads the one in `in`.
Times woken_thread(const Settings& settings, std::array<int, 2> out, std::array<int, 2> in,
                   bool acknowledge) {
    static Word place;
    bool started = false;
    return ping_pong(
        settings, 1, [&](int side, pid_t, std::uint64_t round) { write_word(out[side], round); },
        [&](int side, std::uint64_t round) {
            // The thread starts here, after the fork, so that it inherits this side's CPU.
            if (!std::exchange(started, true)) {
                std::thread(place_arrivals, in[side], std::ref(place), acknowledge).detach();
            }
            spin(place, round);
        });
}

Times wake_up(const Settings& settings) {
    const std::array fds{eventfd(0, 0), eventfd(0, 0)};
    return woken_thread(settings, fds, {fds[1], fds[0]}, false);
}

template <bool acknowledge>
Times woken_socket(const Settings& settings) {
    const auto ends = connected_sockets();
    return woken_thread(settings, ends, ends, acknowledge);
}

Times raw_stream(const Settings& settings) {
    const auto ends = connected_sockets();
    // Dapple chooses this congestion control within a host.
    constexpr std::string_view algorithm = "reno";
    setsockopt(ends[0], IPPROTO_TCP, TCP_CONGESTION, algorithm.data(), algorithm.size());
    std::vector<char> buffer(mebibyte, 1);
    const auto move_all = [&](auto call, int end) {
        for (std::size_t done = 0; done < buffer.size();) {
            const ssize_t moved = call(end, &buffer[done], buffer.size() - done, MSG_DONTWAIT);
            require(moved > 0 || errno == EAGAIN, "a stream");
            done += std::max<ssize_t>(moved, 0);
        }
    };
    return with_child(
        settings, 16, [&](pid_t) { move_all(recv, ends[1]); },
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
Times bare_ring(const Settings& settings) {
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
    return scaled(with_child(settings, 8 * pieces, drain, fill), pieces);
}

Times copy(const Settings& settings) {
    const std::vector<char> from(mebibyte, 1);
    std::vector<char> to(from.size());
    return time_batches(settings, 4, [&] {
        std::memcpy(to.data(), from.data(), from.size());
        asm volatile("" : : "r"(to.data()) : "memory");  // keeps the copy
    });
}

void limits(int argc, char** argv) {
    if (argc != 5) fail("give the kind of limit, two CPUs and the milliseconds");
    const auto cpu = [&](int i) {
        return static_cast<int>(parse_number("CPU", argv[i], 0, CPU_SETSIZE - 1));
    };
    const Settings settings{
        {cpu(2), cpu(3)},
        std::chrono::milliseconds(parse_number("MILLISECONDS", argv[4], 1, 60'000))};
    const std::string_view kind = argv[1];
    const auto measure = kind == "line"        ? cache_line
                         : kind == "vm-write"  ? vm_write
                         : kind == "socket"    ? raw_socket
                         : kind == "wake"      ? wake_up
                         : kind == "woken"     ? &woken_socket<false>
                         : kind == "woken-ack" ? &woken_socket<true>
                         : kind == "memcpy"    ? copy
                         : kind == "ring"      ? bare_ring
                         : kind == "stream"    ? raw_stream
                                               : nullptr;
    if (measure == nullptr) fail("no limit is called %s", argv[1]);
    pin(settings.cpus[0]);
    const auto [mean, median, p90, p99] = measure(settings);
    std::printf("%.6g %.6g %.6g %.6g\n", mean, median, p90, p99);
}

}  // namespace
}  // namespace dapple::tools

int main(int argc, char** argv) {
    return dapple::tools::run_command("limits", dapple::tools::limits, argc, argv);
}
