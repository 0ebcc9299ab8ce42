#include "provider/soft/udp/udp_port.hpp"

#include <algorithm>

#include "dat/common/status.hpp"

namespace dapple::soft::udp {
namespace {

using namespace std::chrono_literals;

// The time to allow for an address request and its reply. It is assumed, not measured.
constexpr auto round_trip = 20ms;
// A control message has room for the header that extensions/ud gives it, and for as much private
// data as a connection has.
constexpr uint32_t header_room = 36;
constexpr uint32_t message_size = header_room + max_connection_data;

// The way back to the sender of a control message, such as an address request.
class UdpReturnRoute final : public ReturnRoute {
public:
    UdpReturnRoute(const Peer& peer, Incarnation from) noexcept : peer_(peer), from_(from) {}

    const Address& remote() const noexcept override { return peer_.address; }
    void send(Bytes message) noexcept override { peer_.send_message(from_, 0, message); }
    std::unique_ptr<Destination> destination(Zone& /*zone*/, Mailbox mailbox) const override {
        return std::make_unique<UdpDestination>(peer_, mailbox);
    }

private:
    const Peer peer_;
    const Incarnation from_;
};

}  // namespace

UdpPort::UdpPort(TransportOwner& adapter, Transport& transport, const LocalAddresses& addresses,
                 KeyTable& keys)
    : adapter_(adapter),
      addresses_(addresses),
      keys_(keys),
      mapper_(adapter, transport,
              [this](const Address& remote) -> const Socket& { return socket_for(remote); }) {}

DatagramPort::Traits UdpPort::traits() const noexcept {
    return {.mtu = mtu, .message_size = message_size, .round_trip = round_trip, .repeats_for = {}};
}

std::unique_ptr<DatagramQueues> UdpPort::create_queues(const ChannelSpec& spec) {
    socket_at(*addresses_.covering(addresses_.advertised()));
    while (++last_number_ == 0 || queues_.contains(last_number_)) {
    }
    return std::make_unique<Queues>(spec, keys_, queues_,
                                    Mailbox{last_number_, random_value<uint32_t>()});
}

ConnectRequestHandler UdpPort::answering_lookups(const Address& local, DAT_CONN_QUAL qualifier,
                                                 ConnectRequestHandler handler) {
    return [this, local, qualifier,
            handler = std::move(handler)](std::unique_ptr<ConnectRequest> request) {
        if (!std::ranges::equal(request->private_data(), lookup_request())) {
            return handler(std::move(request));
        }
        const PortMapping mapping{incarnation_, qualifier, socket_at(local).address().port(),
                                  local.covers(Address::loopback(AF_INET))};
        PortMapping::Buffer buffer;
        request->reject(mapping.encode(buffer));
    };
}

void UdpPort::linger() noexcept {
    if (sockets_.empty()) return;
    const Clock::time_point deadline = Clock::now() + 25 * round_trip;
    guarded("closing", [&] {
        while (Clock::now() < deadline && owner_->repeat_answers()) {
            for (Socket& socket : sockets_) socket.serve(round_trip / std::ssize(sockets_));
        }
    });
}

const Socket& UdpPort::socket_at(const Address& local) {
    for (const Socket& socket : sockets_) {
        if (socket.address().same_host(local)) return socket;
    }
    return sockets_.emplace_back(adapter_, local, std::bind_front(&UdpPort::on_packet, this));
}

// A wildcard's socket reaches the peers that the IA's own addresses cannot: those beyond loopback,
// or of the other family.
const Socket& UdpPort::socket_for(const Address& remote) {
    const Address source = addresses_.source_for(remote);
    const bool reaches =
        source.family() == remote.family() && (!source.is_loopback() || remote.is_local());
    return socket_at(reaches ? *addresses_.covering(source) : Address::wildcard(remote.family()));
}

void UdpPort::on_packet(Bytes bytes, const Socket& socket, const Address& sender) {
    const std::optional<Packet> packet = Packet::decode(bytes);
    if (!packet) return adapter_.traffic.add(TrafficCounter::malformed_frames);
    // The incarnation is this IA's random number. A packet with another was meant for an earlier
    // owner of the UDP port.
    if (packet->to != incarnation_) return adapter_.traffic.add(TrafficCounter::stray_packets);
    if (packet->kind == Packet::Kind::message) {
        return owner_->on_message(
            packet->payload, packet->qualifier,
            std::make_unique<UdpReturnRoute>(Peer{&socket, sender, packet->from}, incarnation_));
    }
    const auto found = queues_.find(packet->mailbox.number);
    if (found == queues_.end() || found->second->mailbox().key != packet->mailbox.key) {
        return adapter_.traffic.add(TrafficCounter::stray_packets);
    }
    found->second->deliver(packet->payload);
}

}  // namespace dapple::soft::udp
