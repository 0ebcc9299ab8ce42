// What the kernel knows of a TCP link, for `datinfo --pid`.
#include <linux/tcp.h>

#include "provider/core/spi/report.hpp"
#include "provider/soft/iwarp/tcp_link.hpp"

namespace dapple::soft::iwarp {
namespace {

// The fields that the kernel does not have stay zero.
tcp_info info_of(int socket) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

}  // namespace

void TcpLink::describe_rails(std::vector<RailReport>& rails) const {
    const tcp_info info = info_of(descriptor());
    rails.push_back({
        .name = Address::local_of(descriptor()).host(),
        .state = info.tcpi_retransmits == 0 ? "up" : "retransmitting",
        .counters = {{"round_trip_us", info.tcpi_rtt},
                     {"retransmissions", info.tcpi_total_retrans},
                     {"unacknowledged_segments", info.tcpi_unacked},
                     {"unsent_bytes", info.tcpi_notsent_bytes}},
    });
}

Link::PeerReport TcpLink::describe_peer() const {
    const tcp_info info = info_of(descriptor());
    PeerReport peer;
    if (info.tcpi_unacked != 0) {
        peer.delivery = PeerReport::Delivery::in_transit;
    } else if (info.tcpi_notsent_bytes != 0) {
        // With nothing in flight, only a closed window keeps TCP from sending.
        peer.delivery = PeerReport::Delivery::socket_full;
    }
    return peer;
}

}  // namespace dapple::soft::iwarp
