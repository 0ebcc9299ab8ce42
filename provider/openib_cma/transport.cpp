#include "provider/openib_cma/transport.hpp"

#include "provider/openib_cma/cma_connection.hpp"
#include "provider/openib_cma/datagram_port.hpp"
#include "provider/openib_cma/listener.hpp"
#include "provider/verbs/device_list.hpp"
#include "provider/verbs/transport.hpp"

namespace dapple::verbs::cma {
namespace {

class CmaTransport final : public VerbsTransport<CmaResources> {
public:
    using VerbsTransport::VerbsTransport;

    std::unique_ptr<Channel> connect(const ChannelSpec& spec, const ConnectSpec& to) override {
        return create_connection(ia_, spec, to);
    }
    std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier,
                                     ConnectRequestHandler handler) override {
        std::unique_ptr<Listener> listener = cma::listen(ia_, qualifier, std::move(handler));
        if (!listener || !capabilities().datagrams) return listener;
        return datagrams_.listen(qualifier, std::move(listener));
    }

    DatagramPort* datagrams() noexcept override {
        return capabilities().datagrams ? &datagrams_ : nullptr;
    }

private:
    CmDatagramPort datagrams_{ia_};
};

}  // namespace

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    require_any_device();
    return std::make_unique<CmaTransport>(owner, parameters);
}

}  // namespace dapple::verbs::cma
