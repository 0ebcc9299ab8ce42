// Sockets keep the system's defaults, except for TCP_NODELAY. Index 0 is the parent's end.
#include "scripts/benchmark/socket_limits.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <span>
#include <thread>
#include <utility>

namespace dapple::tools {
namespace {

using Ends = std::array<int, 2>;

void set_option(int fd, int level, int name, int value) {
    require(setsockopt(fd, level, name, &value, sizeof value) == 0, "setsockopt");
}

int bound_server_socket(const Settings& settings, int type) {
    const int own_network = open_network("/proc/self/ns/net");
    if (settings.server_network != nullptr) enter_network(open_network(settings.server_network));
    const int fd = socket(AF_INET, type, 0);
    if (settings.server_network != nullptr) enter_network(own_network);

    sockaddr_in address{};
    address.sin_family = AF_INET;
    if (inet_pton(AF_INET, settings.server_address, &address.sin_addr) != 1) {
        fail("%s is not an IPv4 address", settings.server_address);
    }
    require(bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0, "bind");
    return fd;
}

void connect_to(int fd, int peer) {
    sockaddr address{};
    socklen_t size = sizeof address;
    require(getsockname(peer, &address, &size) == 0 && connect(fd, &address, size) == 0, "connect");
}

Ends tcp_sockets(const Settings& settings) {
    const int listener = bound_server_socket(settings, SOCK_STREAM);
    require(listen(listener, 1) == 0, "listen");
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    connect_to(client, listener);
    const Ends ends{client, accept(listener, nullptr, nullptr)};
    for (const int end : ends) set_option(end, IPPROTO_TCP, TCP_NODELAY, 1);
    return ends;
}

Ends udp_sockets(const Settings& settings) {
    const Ends ends{socket(AF_INET, SOCK_DGRAM, 0), bound_server_socket(settings, SOCK_DGRAM)};
    connect_to(ends[0], ends[1]);
    connect_to(ends[1], ends[0]);
    return ends;
}

// Polls `call`, which is send or recv, until it has moved all of `bytes`.
template <typename Call>
void move_all(Call call, int fd, std::span<char> bytes) {
    while (!bytes.empty()) {
        const ssize_t moved = call(fd, bytes.data(), bytes.size(), MSG_DONTWAIT);
        require(moved > 0 || (moved < 0 && errno == EAGAIN), "a socket");
        bytes = bytes.subspan(std::max<ssize_t>(moved, 0));
    }
}

Times polled_ping_pong(const Settings& settings, Ends ends) {
    std::array<char, 8> word{};
    return ping_pong(
        settings, 1, [&](int side, pid_t, std::uint64_t) { move_all(send, ends[side], word); },
        [&](int side, std::uint64_t) { move_all(recv, ends[side], word); });
}

// A stream comes in bursts, so each sample is the mean of several buffers.
constexpr int buffers_per_sample = 16;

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
Times woken_thread(const Settings& settings, Ends out, Ends in, bool acknowledge) {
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

}  // namespace

Times tcp_ping_pong(const Settings& settings) {
    return polled_ping_pong(settings, tcp_sockets(settings));
}

Times udp_ping_pong(const Settings& settings) {
    return polled_ping_pong(settings, udp_sockets(settings));
}

Times tcp_rendezvous(const Settings& settings, bool acknowledge) {
    const Ends ends = tcp_sockets(settings);
    std::array<char, 8> control{};
    std::vector<char> data(16 << 10, 1);
    const auto trips = [&](int fd, auto forward, auto back) {
        move_all(forward, fd, control);
        move_all(back, fd, control);
        move_all(forward, fd, data);
        if (acknowledge) move_all(back, fd, control);
        move_all(forward, fd, control);
    };
    return ping_pong(
        settings, 1, [&](int side, pid_t, std::uint64_t) { trips(ends[side], send, recv); },
        [&](int side, std::uint64_t) { trips(ends[side], recv, send); });
}

Times wake_up(const Settings& settings) {
    const std::array fds{eventfd(0, 0), eventfd(0, 0)};
    return woken_thread(settings, fds, {fds[1], fds[0]}, false);
}

Times woken_socket(const Settings& settings, bool acknowledge) {
    const Ends ends = tcp_sockets(settings);
    return woken_thread(settings, ends, ends, acknowledge);
}

Times tcp_stream(const Settings& settings) {
    const Ends ends = tcp_sockets(settings);
    std::vector<char> buffer(mebibyte, 1);
    return with_child(
        settings, buffers_per_sample, [&](pid_t) { move_all(recv, ends[1], buffer); },
        [&](pid_t) { move_all(send, ends[0], buffer); });
}

Times spliced_stream(const Settings& settings) {
    const Ends ends = tcp_sockets(settings);
    Ends pipe_ends{};
    require(pipe(pipe_ends.data()) == 0 && fcntl(pipe_ends[1], F_SETPIPE_SZ, mebibyte) > 0, "pipe");
    std::vector<char> buffer(mebibyte, 1);
    const auto give = [&](pid_t) {
        for (std::span<char> left = buffer; !left.empty();) {
            const iovec pages{left.data(), left.size()};
            ssize_t piped = vmsplice(pipe_ends[1], &pages, 1, 0);
            require(piped > 0, "vmsplice");
            left = left.subspan(piped);
            while (piped > 0) {
                const ssize_t sent = splice(pipe_ends[0], nullptr, ends[0], nullptr, piped, 0);
                require(sent > 0, "splice");
                piped -= sent;
            }
        }
    };
    return with_child(
        settings, buffers_per_sample, [&](pid_t) { move_all(recv, ends[1], buffer); }, give);
}

// A shared counter paces the sender in place of acknowledgements, so no protocol can do better.
Times segmented_stream(const Settings& settings) {
    constexpr int segment_size = 1472;  // fills an MTU of 1500
    constexpr int batch_size = 44 * segment_size;
    constexpr std::uint64_t window = 3;  // batches that fit in a default receive buffer
    const Ends ends = udp_sockets(settings);
    set_option(ends[0], SOL_UDP, UDP_SEGMENT, segment_size);
    set_option(ends[1], SOL_UDP, UDP_GRO, 1);
    std::vector<char> batch(batch_size, 1);
    Word& taken = shared<Line>().word;
    std::uint64_t sent = 0;
    const auto take = [&](pid_t) {
        move_all(recv, ends[1], batch);
        ++taken;
    };
    const auto give = [&](pid_t) {
        while (sent - taken >= window) continue;
        move_all(send, ends[0], batch);
        ++sent;
    };
    return scaled(with_child(settings, 16 * buffers_per_sample, take, give),
                  static_cast<double>(mebibyte) / batch_size);
}

}  // namespace dapple::tools
