// The software transport's datagrams. All of an IA's endpoints share one UDP socket for each of
// its addresses, which is opened when it is first needed. The methods run under the control lock.
#pragma once

#include "provider/soft/cm/local_addresses.hpp"
#include "provider/soft/udp/port_mapper.hpp"
#include "provider/soft/udp/queues.hpp"

namespace dapple::soft::udp {

class UdpPort final : public DatagramPort {
public:
    // `transport` may still be under construction.
    UdpPort(TransportOwner& adapter, Transport& transport, const LocalAddresses& addresses,
            KeyTable& keys);

    Traits traits() const noexcept override;
    void attach(DatagramOwner& owner) noexcept override { owner_ = &owner; }
    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) override;
    std::unique_ptr<Route> dial(const ConnectSpec& to, uint64_t token) override {
        return mapper_.dial(to, incarnation_, *owner_, token);
    }

    // Wraps the handler of a listener at `local`, to answer lookups and pass all other requests to
    // `handler`.
    ConnectRequestHandler answering_lookups(const Address& local, DAT_CONN_QUAL qualifier,
                                            ConnectRequestHandler handler);
    // Called as the IA closes, to give its last answers a little time to arrive.
    void linger() noexcept;

private:
    const Socket& socket_at(const Address& local);
    const Socket& socket_for(const Address& remote);
    void on_packet(Bytes bytes, const Socket& socket, const Address& sender);

    TransportOwner& adapter_;
    const LocalAddresses& addresses_;
    KeyTable& keys_;
    DatagramOwner* owner_ = nullptr;
    const Incarnation incarnation_ = random_value<Incarnation>();
    std::list<Socket> sockets_;
    Queues::ByNumber queues_;
    uint32_t last_number_ = just_below_wrap<uint32_t>;
    PortMapper mapper_;
};

}  // namespace dapple::soft::udp
