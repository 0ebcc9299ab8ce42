#include "provider/soft/iwarp/liveness.hpp"

#include <linux/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

using std::chrono::milliseconds;

// Keepalive is set in whole seconds, and needs one before its first probe and one for the answer.
constexpr milliseconds shortest_timeout{2000};
// The silence limit is divided into this many keepalive intervals. More would let a connection
// survive a longer outage, but an idle connection sends a probe in each.
constexpr int periods_per_limit = 12;

// The number and range of TCP_RTO_MAX_MS, which Linux 6.15 added.
constexpr int option_rto_max = 44;
constexpr milliseconds rto_max_floor{1000};
constexpr milliseconds rto_max_ceiling{120'000};

// How long a peer may be silent before it counts as dead. This is less than the timeout, since the
// kernel's timers may run an eighth late.
milliseconds silence_limit(milliseconds timeout) noexcept { return timeout * 7 / 8; }

}  // namespace

Liveness::Liveness(milliseconds timeout) noexcept : timeout_(std::max(timeout, shortest_timeout)) {}

void Liveness::prepare(int socket) const noexcept {
    // Keepalive counts from the peer's last answer, which may be one idle period older than an
    // outage. That period is therefore short, and the probes fill the rest of the limit.
    const auto seconds = static_cast<int>(silence_limit(timeout_).count() / 1000);
    const int interval = std::max(1, seconds / periods_per_limit);
    const int probes = std::max(1, seconds / interval - 1);
    tcp::set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    tcp::set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    tcp::set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
    tcp::set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);

    // Without this limit a zero window is probed ever more rarely, in the end every two minutes.
    const milliseconds backoff = std::clamp(timeout_ / 4, rto_max_floor, rto_max_ceiling);
    tcp::set_option(socket, IPPROTO_TCP, option_rto_max, static_cast<int>(backoff.count()));
}

Liveness::PeerState Liveness::examine(int socket) const noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return PeerState::idle;
    if (info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0) return PeerState::idle;

    // Silence counts only after a retransmission or a second window probe. The kernel of a stopped
    // process answers every window probe.
    const bool ignored = info.tcpi_retransmits != 0 || info.tcpi_probes >= 2;
    const milliseconds silence(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
    return ignored && silence >= silence_limit(timeout_) ? PeerState::silent : PeerState::busy;
}

}  // namespace dapple::soft::iwarp
