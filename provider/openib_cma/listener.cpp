#include "provider/openib_cma/listener.hpp"

#include <algorithm>
#include <cinttypes>
#include <vector>

#include "dat/common/status.hpp"
#include "provider/openib_cma/cma_connection.hpp"
#include "provider/openib_cma/wire.hpp"

namespace dapple::verbs::cma {
namespace {

// The channel for a request that was withdrawn before the consumer accepted it. It only reports the
// failure and flushes the receives.
class FailedAccept final : public Channel {
public:
    FailedAccept(Reactor& reactor, ChannelOwner& owner)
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

class CmaRequest final : public ConnectRequest, CmEventHandler {
public:
    CmaRequest(CmaResources& ia, CmId id, const rdma_cm_event& event)
        : ia_(ia),
          id_(std::move(id)),
          remote_(peer_of(*id_)),
          parameters_(event.param.conn),
          private_data_(private_data_of(event).begin(), private_data_of(event).end()) {
        id_->context = static_cast<CmEventHandler*>(this);
    }
    ~CmaRequest() override {
        if (id_) rdma_reject(id_.get(), nullptr, 0);
    }

    const Address& remote() const noexcept override { return remote_; }
    Bytes private_data() const noexcept override { return private_data_; }

    std::unique_ptr<Channel> accept(const ChannelSpec& spec, Bytes private_data) override {
        if (!id_ || !is_waiting())
            return std::make_unique<FailedAccept>(ia_.owner.reactor, spec.owner);
        return accept_connection(ia_, spec, id_, parameters_, private_data);
    }

    // rdma_reject fails only if the requester has withdrawn, so its result is ignored.
    void reject(Bytes private_data) override {
        if (!id_) return;
        std::array<std::byte, UINT8_MAX> message{};
        const auto header_end = std::ranges::copy(wire::reject_header, message.begin()).out;
        const auto end = std::ranges::copy(private_data, header_end).out;
        rdma_reject(id_.get(), message.data(), static_cast<uint8_t>(end - message.begin()));
        id_.reset();
    }

private:
    // Asks the kernel whether the request still stands, because a withdrawal's event may be unread.
    bool is_waiting() const noexcept { return qp_attributes(*id_, IBV_QPS_INIT).has_value(); }

    // Any event but an address change means that the requester or the device has gone.
    void on_cm_event(const rdma_cm_event& event) override {
        if (event.event != RDMA_CM_EVENT_ADDR_CHANGE) id_.reset();
    }

    CmaResources& ia_;
    // This is null once the request is accepted, rejected or withdrawn.
    CmId id_;
    Address remote_;
    rdma_conn_param parameters_;
    std::vector<std::byte> private_data_;
};

class ConnectionListener final : public PortListener {
public:
    ConnectionListener(CmaResources& ia, ConnectRequestHandler handler)
        : PortListener(ia.cm, RDMA_PS_TCP), ia_(ia), handler_(std::move(handler)) {}

private:
    void on_request(CmId id, const rdma_cm_event& event) override {
        handler_(std::make_unique<CmaRequest>(ia_, std::move(id), event));
    }

    CmaResources& ia_;
    ConnectRequestHandler handler_;
};

}  // namespace

std::unique_ptr<Listener> listen(CmaResources& ia, DAT_CONN_QUAL qualifier,
                                 ConnectRequestHandler handler) {
    // rdma_cm takes port 0 to mean any free port, which no peer could know.
    if (qualifier == 0) fail(bad_argument(2), "qualifier 0 is no port on an RDMA device");
    auto listener = std::make_unique<ConnectionListener>(ia, std::move(handler));
    const Address address = ia.device.address().with_port(wire::port_of(qualifier));
    if (listener->listen_at(address)) return listener;

    const int problem = errno;
    // rdma_cm gives EADDRNOTAVAIL when another listener holds the port on the wildcard address.
    if (problem == EADDRINUSE || problem == EBUSY ||
        (problem == EADDRNOTAVAIL && ia.device.address().is_local())) {
        return nullptr;
    }
    if (problem == EACCES) {
        // A privileged port is reported as in use, because programs that search upwards from their
        // process id try the next qualifier only after that error.
        log::trace(log::Topic::connection, "qualifier %" PRIu64 " needs CAP_NET_BIND_SERVICE",
                   qualifier);
        return nullptr;
    }
    fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE), "cannot listen at %s on %s: %s",
         address.text().c_str(), ia.device.name(), errno_text(problem).c_str());
}

}  // namespace dapple::verbs::cma
