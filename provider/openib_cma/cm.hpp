// An IA's rdma_cm event channel and the identifiers on it. Everything runs under the control lock.
#pragma once

#include <rdma/rdma_cma.h>

#include <functional>
#include <optional>

#include "provider/core/spi/transport.hpp"
#include "provider/verbs/fork_safe_handle.hpp"

namespace dapple::verbs::cma {

using CmId = std::unique_ptr<rdma_cm_id, Deleter<rdma_destroy_id>>;

// The context of each rdma_cm_id points to one of these.
class CmEventHandler {
public:
    // The event is a copy and has been acknowledged, so the handler may destroy the identifier. For
    // a connection request, the listener's handler is called and owns the new identifier.
    virtual void on_cm_event(const rdma_cm_event& event) = 0;

protected:
    ~CmEventHandler() = default;
};

inline Bytes private_data_of(const rdma_cm_event& event) noexcept {
    return {static_cast<const std::byte*>(event.param.conn.private_data),
            event.param.conn.private_data_len};
}

class CmChannel : NonCopyable {
public:
    CmChannel(Reactor& reactor, std::function<void()> on_device_removal);

    // The handler may be null if the caller sets one, or destroys the identifier, before it
    // releases the control lock.
    CmId create_id(CmEventHandler* handler, rdma_port_space space = RDMA_PS_TCP);

private:
    void dispatch_pending();

    ForkSafeHandle<rdma_event_channel, rdma_destroy_event_channel> channel_;
    std::function<void()> on_device_removal_;
    Watch watch_;
};

// Listens on a port in one of rdma_cm's port spaces.
class PortListener : public Listener, CmEventHandler {
public:
    // Returns false, with errno set, if it cannot listen.
    bool listen_at(Address address) noexcept;

protected:
    PortListener(CmChannel& cm, rdma_port_space space) : id_(cm.create_id(this, space)) {}

private:
    virtual void on_request(CmId id, const rdma_cm_event& event) = 0;
    void on_cm_event(const rdma_cm_event& event) final;

    CmId id_;
};

// Returns the peer's address, with its port.
inline Address peer_of(rdma_cm_id& id) noexcept {
    return Address::from(rdma_get_peer_addr(&id)).value_or(Address());
}

// Binds `id` for an outgoing connection. Returns false, with errno set, if no RDMA device has the
// address.
bool bind_source(rdma_cm_id& id, const Address& address, bool iwarp) noexcept;

// Returns the attributes with which rdma_cm would move the queue pair of `id` to `state`, or
// nothing, with errno set.
std::optional<QpAttributes> qp_attributes(rdma_cm_id& id, ibv_qp_state state) noexcept;

}  // namespace dapple::verbs::cma
