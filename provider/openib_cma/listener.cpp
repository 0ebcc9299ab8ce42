#include "provider/openib_cma/listener.hpp"

#include <algorithm>
#include <cinttypes>
#include <vector>

#include "dat/common/status.hpp"
#include "provider/openib_cma/connection.hpp"
#include "provider/openib_cma/wire.hpp"

namespace dapple::verbs {
namespace {

// Stands in for a connection whose requester left before it was accepted.
class Stillborn final : public Channel {
public:
    Stillborn(Reactor& reactor, ChannelOwner& owner)
        : owner_(owner), report_(reactor, [this] { abort(CloseReason::accept_failed); }) {}

    DAT_RETURN post_receive(Cookie& cookie, Segments) noexcept override {
        receives_.push(cookie);
        return DAT_SUCCESS;
    }
    DAT_RETURN post_request(Cookie&, Segments, const Operands*) noexcept override {
        return error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED);
    }
    void start() noexcept override { report_.start(); }
    void close_gracefully() noexcept override {}
    void abort(CloseReason reason) noexcept override {
        if (std::exchange(closed_, true)) return;
        const std::lock_guard guard(owner_.lock);
        while (!receives_.empty()) {
            owner_.receives.fail(receives_.pop(), DAT_DTO_ERR_FLUSHED, nullptr);
        }
        owner_.closed(reason, {});
    }

private:
    ChannelOwner& owner_;
    Fifo<Cookie> receives_;
    bool closed_ = false;
    Timer report_;
};

class Request final : public ConnectRequest, CmTarget {
public:
    Request(Nic& nic, CmId id, const rdma_cm_event& event)
        : nic_(nic),
          id_(std::move(id)),
          remote_(peer_of(*id_)),
          parameters_(event.param.conn),
          private_data_(private_data_of(event).begin(), private_data_of(event).end()) {
        id_->context = static_cast<CmTarget*>(this);
    }
    ~Request() override {
        if (id_) rdma_reject(id_.get(), nullptr, 0);
    }

    const Address& remote() const noexcept override { return remote_; }
    Bytes private_data() const noexcept override { return private_data_; }

    std::unique_ptr<Channel> accept(const ChannelSpec& spec, Bytes private_data) override {
        if (!id_ || !is_waiting())
            return std::make_unique<Stillborn>(nic_.owner.reactor, spec.owner);
        return std::make_unique<Connection>(nic_, spec, id_, parameters_, private_data);
    }

    // Fails only if the requester has left, which comes to the same.
    void reject(Bytes private_data) override {
        if (!id_) return;
        std::array<std::byte, UINT8_MAX> message{};
        const auto header_end = std::ranges::copy(wire::reject_header, message.begin()).out;
        const auto end = std::ranges::copy(private_data, header_end).out;
        rdma_reject(id_.get(), message.data(), static_cast<uint8_t>(end - message.begin()));
        id_.reset();
    }

private:
    // The kernel knows of a withdrawal before its event has been read.
    bool is_waiting() const noexcept {
        ibv_qp_attr attributes{};
        attributes.qp_state = IBV_QPS_INIT;
        int mask = 0;
        return rdma_init_qp_attr(id_.get(), &attributes, &mask) == 0;
    }

    // Any event but this hint means that the requester or the device has gone.
    void on_cm_event(const rdma_cm_event& event) override {
        if (event.event != RDMA_CM_EVENT_ADDR_CHANGE) id_.reset();
    }

    Nic& nic_;
    CmId id_;  // null once decided or withdrawn
    Address remote_;
    rdma_conn_param parameters_;
    std::vector<std::byte> private_data_;
};

class ConnectionListener final : public PortListener {
public:
    ConnectionListener(Nic& nic, ConnectRequestHandler handler)
        : PortListener(nic.cm, RDMA_PS_TCP), nic_(nic), handler_(std::move(handler)) {}

private:
    void on_request(CmId id, const rdma_cm_event& event) override {
        handler_(std::make_unique<Request>(nic_, std::move(id), event));
    }

    Nic& nic_;
    ConnectRequestHandler handler_;
};

}  // namespace

std::unique_ptr<Listener> listen(Nic& nic, DAT_CONN_QUAL qualifier, ConnectRequestHandler handler) {
    // To rdma_cm it means any port, where no peer would look.
    if (qualifier == 0) fail(bad_argument(2), "qualifier 0 is no port on an RDMA device");
    auto listener = std::make_unique<ConnectionListener>(nic, std::move(handler));
    const Address address = nic.device.address().with_port(wire::port_of(qualifier));
    if (listener->listen_at(address)) return listener;

    const int problem = errno;
    // rdma_cm says EADDRNOTAVAIL when the port's holder has the wildcard address.
    if (problem == EADDRINUSE || problem == EBUSY ||
        (problem == EADDRNOTAVAIL && nic.device.address().is_local())) {
        return nullptr;
    }
    if (problem == EACCES) {
        // Programs that count up from their process id go on only after "in use".
        log::trace(log::Topic::connection, "qualifier %" PRIu64 " needs CAP_NET_BIND_SERVICE",
                   qualifier);
        return nullptr;
    }
    fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE), "cannot listen at %s on %s: %s",
         address.text().c_str(), nic.device.name(), errno_text(problem).c_str());
}

}  // namespace dapple::verbs
