#include "provider/soft/iwarp/liveness.hpp"

#include <linux/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

using std::chrono::milliseconds;

// Keepalive counts in seconds: one of silence, and one for an answer.
constexpr milliseconds shortest_timeout{2000};
constexpr int longest_keepalive_seconds = 32767;

// TCP_RTO_MAX_MS, of Linux 6.15, and its range.
constexpr int option_longest_backoff = 44;
constexpr milliseconds least_longest_backoff{1000};
constexpr milliseconds most_longest_backoff{120'000};

// The silence that condemns a peer. The kernel's timers may run an eighth late.
milliseconds patience(milliseconds timeout) noexcept { return timeout * 7 / 8; }

}  // namespace

Liveness::Liveness(milliseconds timeout) noexcept : timeout_(std::max(timeout, shortest_timeout)) {}

void Liveness::prepare(int socket) const noexcept {
    // Half the time in silence, the other half in probes.
    const auto seconds = static_cast<int>(patience(timeout_).count() / 1000);
    const int interval = std::max(1, seconds / 10);
    const int probes = std::max(1, seconds / 2 / interval);
    const int idle = std::clamp(seconds - probes * interval, 1, longest_keepalive_seconds);
    tcp::set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle);
    tcp::set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    tcp::set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
    tcp::set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);

    // Otherwise a shut window is probed ever more rarely, in the end every two minutes.
    const milliseconds backoff =
        std::clamp(timeout_ / 4, least_longest_backoff, most_longest_backoff);
    tcp::set_option(socket, IPPROTO_TCP, option_longest_backoff, static_cast<int>(backoff.count()));
}

Liveness::Verdict Liveness::examine(int socket) const noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return Verdict::idle;
    if (info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0) return Verdict::idle;

    // Silence counts only if the peer has been asked, and asked again. A stopped process's kernel
    // answers every window probe.
    const bool ignored = info.tcpi_retransmits != 0 || info.tcpi_probes >= 2;
    const milliseconds silence(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
    return ignored && silence >= patience(timeout_) ? Verdict::silent : Verdict::busy;
}

}  // namespace dapple::soft::iwarp
