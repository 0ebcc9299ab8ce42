// Address resolution for datagrams, over rdma_cm's RDMA_PS_UDP. Under the control lock.
//
// The kernel repeats a request until it is answered, and then forgets it. Every answer goes as an
// accept, so that a rejection can only mean that the request reached no consumer.
#pragma once

#include "provider/core/spi/datagram.hpp"
#include "provider/openib_cma/nic.hpp"

namespace dapple::verbs {

class CmDatagramPort final : public DatagramPort {
public:
    explicit CmDatagramPort(Nic& nic);

    Traits traits() const noexcept override;
    void attach(DatagramOwner& owner) noexcept override { owner_ = &owner; }
    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) override;
    std::unique_ptr<Route> dial(const ConnectSpec& to, uint64_t token) override;

    // Adds listening for messages to `connections`. Null if the qualifier is in use.
    std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier,
                                     std::unique_ptr<Listener> connections);

private:
    class Dialled;
    class MessageListener;

    uint8_t index_of(const ibv_gid& gid);

    Nic& nic_;
    DatagramOwner* owner_ = nullptr;
    const Clock::duration grace_;
    std::optional<ibv_gid_entry> own_gid_;  // the last one looked up
};

}  // namespace dapple::verbs
