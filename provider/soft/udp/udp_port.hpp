// The software transport's datagrams. All of an IA's endpoints share one UDP socket, which is
// opened when it is first needed. Under the control lock.
#pragma once

#include "provider/soft/udp/directory.hpp"
#include "provider/soft/udp/queues.hpp"

namespace dapple::soft::udp {

class UdpPort final : public DatagramPort {
public:
    // `transport` may still be under construction.
    UdpPort(TransportOwner& adapter, Transport& transport, KeyTable& keys);

    Traits traits() const noexcept override;
    void attach(DatagramOwner& owner) noexcept override { owner_ = &owner; }
    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) override;
    std::unique_ptr<Route> dial(const ConnectSpec& to, uint64_t token) override {
        return directory_.dial(to, incarnation_, *owner_, token);
    }

    // A listener's handler that answers lookups, and leaves the rest to `handler`.
    ConnectRequestHandler answering_lookups(DAT_CONN_QUAL qualifier, ConnectRequestHandler handler);
    // Before the IA goes: gives its last answers a little time to arrive.
    void linger() noexcept;

private:
    Socket& open(std::optional<Socket>& socket, sa_family_t family, const Address* local);
    Socket& home();
    const Socket& socket_for(const Address& remote);
    void on_packet(Bytes bytes, const Socket& socket, const Address& sender);

    TransportOwner& adapter_;
    Transport& transport_;
    KeyTable& keys_;
    DatagramOwner* owner_ = nullptr;
    const Incarnation incarnation_ = random_value<Incarnation>();
    std::optional<Socket> home_;
    // For peers that the IA's address cannot reach: beyond loopback, or of the other family.
    std::optional<Socket> outward_v4_;
    std::optional<Socket> outward_v6_;
    Queues::ByNumber queues_;
    uint32_t last_number_ = 0;
    Directory directory_;
};

}  // namespace dapple::soft::udp
