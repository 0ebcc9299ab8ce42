// The part of a Transport that scm and ucm share: all but the way in which messages travel.
#pragma once

#include "provider/core/spi/datagram.hpp"
#include "provider/openib_common/handshake.hpp"
#include "provider/openib_common/port.hpp"
#include "provider/verbs/transport.hpp"

namespace dapple::verbs::cm {

class HandshakeTransport : public VerbsTransport<Port>, DatagramResolver {
public:
    using VerbsTransport::VerbsTransport;

    std::unique_ptr<Channel> connect(const ChannelSpec& spec, const ConnectSpec& to) final;
    std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ConnectRequestHandler handler) final;
    std::optional<Address> second_address() const noexcept final { return ia_.ip_address(); }
    DatagramResolver* datagram_resolver() noexcept final { return this; }

private:
    // Returns the active side of a handshake, which has sent nothing yet.
    virtual std::unique_ptr<Handshake> dial(const ConnectSpec& to) = 0;
    // Returns null if the qualifier is in use.
    virtual std::unique_ptr<Listener> take_requests(DAT_CONN_QUAL qualifier,
                                                    const RequestHandler& handler) = 0;

    uint32_t mtu() const noexcept final { return ia_.device.mtu(); }
    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) final;
    std::unique_ptr<Resolution> connect(const ResolutionSpec& spec, const ConnectSpec& to) final;
    std::unique_ptr<Resolution> accept(const ResolutionSpec& spec, ConnectRequest& request,
                                       Bytes private_data) final;
};

// Calls `create` for the port that the parameters name. Neither scm nor ucm works on iWARP or
// knows an interface by name, so openib_cma serves such an entry, or says what is wrong with it.
using ManagerFactory = std::unique_ptr<Transport> (*)(TransportOwner& owner,
                                                      const PortChoice& port);
std::unique_ptr<Transport> open_manager(TransportOwner& owner, const std::string& parameters,
                                        ManagerFactory create);

}  // namespace dapple::verbs::cm
