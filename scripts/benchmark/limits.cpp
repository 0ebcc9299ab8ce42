// The machine's own limits, for scripts/bench: limits KIND CPU CPU MILLISECONDS [NETNS ADDRESS].
// Sockets are on loopback, unless the server's network namespace and address are given.
//
// These kinds time 8 bytes one way, in a ping-pong between two pinned processes:
//   line        through a shared cache line
//   vm-write    by process_vm_writev, to a process that spins on its memory
//   socket      through a TCP socket that the process polls
//   udp         the same through a UDP socket
//   wake        through an eventfd to a sleeping thread, which shares its CPU with a spinning one
//   woken       the same through a TCP socket
//   woken-ack   the same, and the thread acknowledges each message
// These time 16 KiB one way through a TCP socket:
//   rendezvous      a request, its answer, the data and a last message
//   rendezvous-ack  the same, and the last message waits for an acknowledgement of the data
// These time 1 MiB:
//   memcpy      copied once
//   ring        copied into and out of a shared ring
//   stream      sent through a TCP socket
//   splice      the same from the sender's own pages
//   segments    sent through a UDP socket, with UDP_SEGMENT and UDP_GRO
//
// The output is the mean, median, p90 and p99, in microseconds.
#include <sys/uio.h>

#include <cstdio>

#include "scripts/benchmark/socket_limits.hpp"

namespace dapple::tools {
namespace {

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

Times measure(std::string_view kind, const Settings& settings) {
    if (kind == "line") return cache_line(settings);
    if (kind == "vm-write") return vm_write(settings);
    if (kind == "socket") return tcp_ping_pong(settings);
    if (kind == "udp") return udp_ping_pong(settings);
    if (kind == "wake") return wake_up(settings);
    if (kind == "woken") return woken_socket(settings, false);
    if (kind == "woken-ack") return woken_socket(settings, true);
    if (kind == "rendezvous") return tcp_rendezvous(settings, false);
    if (kind == "rendezvous-ack") return tcp_rendezvous(settings, true);
    if (kind == "memcpy") return copy(settings);
    if (kind == "ring") return bare_ring(settings);
    if (kind == "stream") return tcp_stream(settings);
    if (kind == "splice") return spliced_stream(settings);
    if (kind == "segments") return segmented_stream(settings);
    fail_usage("no limit is called %s", std::string(kind).c_str());
}

void limits(int argc, char** argv) {
    if (argc != 5 && argc != 7) fail_usage("give KIND CPU CPU MILLISECONDS [NETNS ADDRESS]");
    const auto cpu = [&](int i) {
        return static_cast<int>(parse_number("CPU", argv[i], 0, CPU_SETSIZE - 1));
    };
    Settings settings{{cpu(2), cpu(3)},
                      std::chrono::milliseconds(parse_number("MILLISECONDS", argv[4], 1, 60'000))};
    if (argc == 7) {
        settings.server_network = argv[5];
        settings.server_address = argv[6];
    }
    pin(settings.cpus[0]);
    const auto [mean, median, p90, p99] = measure(argv[1], settings);
    std::printf("%.6g %.6g %.6g %.6g\n", mean, median, p90, p99);
}

}  // namespace
}  // namespace dapple::tools

int main(int argc, char** argv) {
    return dapple::tools::run_command("limits", dapple::tools::limits, argc, argv);
}
