// Address resolution for UD endpoints, over rdma_cm's RDMA_PS_UDP (InfiniBand's SIDR). Everything
// runs under the control lock.
//
// The kernel repeats a request until it is answered. Every answer, a consumer's rejection included,
// is sent with rdma_accept, so an rdma_cm rejection always means that the request reached no
// consumer.
#pragma once

#include "provider/core/spi/datagram.hpp"
#include "provider/openib_cma/cma_resources.hpp"

namespace dapple::verbs::cma {

class CmDatagramPort final : public DatagramPort {
public:
    explicit CmDatagramPort(CmaResources& ia);

    Traits traits() const noexcept override;
    void attach(DatagramOwner& owner) noexcept override { owner_ = &owner; }
    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) override;
    std::unique_ptr<Route> dial(const ConnectSpec& to, uint64_t token) override;

    // Returns a listener that owns `connections` and also takes UD requests at the same qualifier,
    // or null if the qualifier is in use.
    std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier,
                                     std::unique_ptr<Listener> connections);

private:
    class OutgoingRoute;
    class MessageListener;

    uint8_t gid_index_of(const ibv_gid& gid);

    CmaResources& ia_;
    DatagramOwner* owner_ = nullptr;
    const Clock::duration grace_;
    // This caches the last result of gid_index_of().
    std::optional<ibv_gid_entry> own_gid_;
};

}  // namespace dapple::verbs::cma
