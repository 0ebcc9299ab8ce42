// The software transport's datagrams. All of an IA's endpoints share one UDP socket, which is
// opened when it is first needed. The methods run under the control lock.
#pragma once

#include "provider/soft/udp/port_mapper.hpp"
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
        return mapper_.dial(to, incarnation_, *owner_, token);
    }

    // Wraps a listener's handler, to answer lookups and pass all other requests to `handler`.
    ConnectRequestHandler answering_lookups(DAT_CONN_QUAL qualifier, ConnectRequestHandler handler);
    // Called as the IA closes, to give its last answers a little time to arrive.
    void linger() noexcept;

private:
    Socket& open(std::optional<Socket>& socket, sa_family_t family, const Address* local);
    Socket& main_socket();
    const Socket& socket_for(const Address& remote);
    void on_packet(Bytes bytes, const Socket& socket, const Address& sender);

    TransportOwner& adapter_;
    Transport& transport_;
    KeyTable& keys_;
    DatagramOwner* owner_ = nullptr;
    const Incarnation incarnation_ = random_value<Incarnation>();
    std::optional<Socket> main_socket_;
    // These reach the peers that the IA's own address cannot: beyond loopback, or of the other
    // family.
    std::optional<Socket> outward_v4_;
    std::optional<Socket> outward_v6_;
    Queues::ByNumber queues_;
    uint32_t last_number_ = just_below_wrap<uint32_t>;
    PortMapper mapper_;
};

}  // namespace dapple::soft::udp
