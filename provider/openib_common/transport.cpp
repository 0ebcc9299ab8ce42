#include "provider/openib_common/transport.hpp"

#include <dat2/dat_ib_extensions.h>

#include "provider/openib_cma/transport.hpp"
#include "provider/openib_common/connection.hpp"
#include "provider/openib_common/resolution.hpp"
#include "provider/verbs/queues/datagram_queues.hpp"

namespace dapple::verbs::cm {
namespace {

class HandshakeRequest final : public ConnectRequest {
public:
    HandshakeRequest(Port& port, std::unique_ptr<Handshake> handshake, const Message& request)
        : port_(port),
          remote_(handshake->remote()),
          request_(request),
          handshake_(std::move(handshake)) {}

    DAT_SERVICE_TYPE service_type() const noexcept override {
        if (request_.source.type == QpType::rc) return DAT_SERVICE_TYPE_RC;
        return static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
    }
    const Address& remote() const noexcept override { return remote_; }
    Bytes private_data() const noexcept override { return request_.data.bytes(); }

    std::unique_ptr<Channel> accept(const ChannelSpec& spec, Bytes private_data) override {
        return accept_connection(port_, spec, handshake_, request_, private_data);
    }
    std::unique_ptr<Resolution> accept(const ResolutionSpec& spec, Bytes private_data) {
        return accept_resolution(port_, spec, handshake_, request_, private_data);
    }
    void reject(Bytes private_data) override { handshake_->reject(private_data); }

private:
    Port& port_;
    const Address remote_;
    const Message request_;
    std::unique_ptr<Handshake> handshake_;
};

}  // namespace

std::unique_ptr<Channel> HandshakeTransport::connect(const ChannelSpec& spec,
                                                     const ConnectSpec& to) {
    return create_connection(ia_, spec, dial(to), to);
}

std::unique_ptr<Listener> HandshakeTransport::listen(DAT_CONN_QUAL qualifier,
                                                     ConnectRequestHandler handler) {
    return take_requests(
        qualifier, [this, deliver = std::move(handler)](std::unique_ptr<Handshake> passive,
                                                        const Message& request) {
            deliver(std::make_unique<HandshakeRequest>(ia_, std::move(passive), request));
        });
}

std::unique_ptr<DatagramQueues> HandshakeTransport::create_queues(const ChannelSpec& spec) {
    return create_datagram_queues(ia_, spec, ia_.init_attributes(QpType::ud));
}

std::unique_ptr<Resolution> HandshakeTransport::connect(const ResolutionSpec& spec,
                                                        const ConnectSpec& to) {
    return create_resolution(ia_, spec, dial(to), to);
}

std::unique_ptr<Resolution> HandshakeTransport::accept(const ResolutionSpec& spec,
                                                       ConnectRequest& request,
                                                       Bytes private_data) {
    return static_cast<HandshakeRequest&>(request).accept(spec, private_data);
}

std::unique_ptr<Transport> open_manager(TransportOwner& owner, const std::string& parameters,
                                        ManagerFactory create) {
    const std::optional<PortChoice> port = PortChoice::from(owner.reactor, parameters);
    return port ? create(owner, *port) : cma::open_transport(owner, parameters);
}

}  // namespace dapple::verbs::cm
