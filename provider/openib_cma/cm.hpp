// An IA's rdma_cm event channel, and the identifiers on it. All under the control lock.
#pragma once

#include <functional>

#include "provider/core/spi/transport.hpp"
#include "provider/openib_cma/opened.hpp"

namespace dapple::verbs {

// What an identifier's context points to.
class CmTarget {
public:
    // The event is a copy and has been acknowledged, so this may destroy the identifier. A listener
    // owns the new identifier of a connection request.
    virtual void on_cm_event(const rdma_cm_event& event) = 0;

protected:
    ~CmTarget() = default;
};

inline Bytes private_data_of(const rdma_cm_event& event) noexcept {
    return {static_cast<const std::byte*>(event.param.conn.private_data),
            event.param.conn.private_data_len};
}

class CmChannel : NonCopyable {
public:
    CmChannel(Reactor& reactor, std::function<void()> on_device_removal);

    // A null target is for an identifier that does not outlive this hold of the control lock.
    CmId create_id(CmTarget* target, rdma_port_space space = RDMA_PS_TCP);

private:
    void dispatch_pending();

    Opened<rdma_event_channel, rdma_destroy_event_channel> channel_;
    std::function<void()> on_device_removal_;
    Watch watch_;
};

// A port, in one of rdma_cm's port spaces.
class PortListener : public Listener, CmTarget {
public:
    // False, with errno set, if it cannot.
    bool listen_at(Address address) noexcept;

protected:
    PortListener(CmChannel& cm, rdma_port_space space) : id_(cm.create_id(this, space)) {}

private:
    virtual void on_request(CmId id, const rdma_cm_event& event) = 0;
    void on_cm_event(const rdma_cm_event& event) final;

    CmId id_;
};

// Fails if this process is nearly out of descriptors, which the libraries report as a missing
// device. Leaves errno alone otherwise.
void rule_out_descriptor_shortage();

// With its port.
inline Address peer_of(rdma_cm_id& id) noexcept {
    return Address::from(rdma_get_peer_addr(&id)).value_or(Address());
}

// Binds `id` for connecting. False, with errno set, if no RDMA device has that address.
bool bind_source(rdma_cm_id& id, const Address& address, bool iwarp) noexcept;

}  // namespace dapple::verbs
