#include "provider/openib_scm/transport.hpp"

#include <algorithm>
#include <tuple>

#include "dat/common/status.hpp"
#include "provider/openib_common/sockets.hpp"
#include "provider/openib_common/transport.hpp"

namespace dapple::verbs::scm {
namespace {

// The address has nothing to do with the device. As in uDAPL, an interface that is not IPoIB is
// preferred.
Address choose_address(const cm::PortChoice& port) {
    if (const auto name = settings::given(settings::scm_netdev)) {
        const Address address = resolve_ia_address(std::string(*name)).with_port(0);
        if (address.is_local()) return address;
        fail(bare(DAT_INVALID_ADDRESS), "%s: %s is not an address of this host",
             settings::scm_netdev.name, address.host().c_str());
    }
    std::vector<InterfaceAddress> all = interface_addresses();
    std::erase_if(all, [](const InterfaceAddress& each) {
        return each.address.family() != AF_INET || each.address.is_loopback();
    });
    const auto best = std::ranges::min_element(all, {}, [](const InterfaceAddress& each) {
        return std::tuple(!each.running, each.interface.find("ib") != std::string::npos);
    });
    if (best != all.end()) return best->address;
    if (port.ip_address) return *port.ip_address;
    fail(bare(DAT_INVALID_ADDRESS),
         "scm needs an IPv4 address on any interface but the loopback, and this host has none; "
         "use a ucm entry, or set %s=lo for a job on one host",
         settings::scm_netdev.name);
}

struct SocketListeners final : Listener {
    std::unique_ptr<Listener> at_ia;
    std::unique_ptr<Listener> at_port;
};

class ScmTransport final : public cm::HandshakeTransport {
public:
    ScmTransport(TransportOwner& owner, const cm::PortChoice& port)
        : HandshakeTransport(owner, port, "SCM", choose_address(port)),
          sockets_(owner, address(), ia_.routed_gid()) {}

private:
    std::unique_ptr<cm::Handshake> dial(const ConnectSpec& to) override {
        if (cm::QpAddress::from(to.remote)) {
            fail(error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                 "the address is that of a ucm IA, which scm cannot reach; use one kind of entry "
                 "on both sides");
        }
        return sockets_.dial(to);
    }

    std::unique_ptr<Listener> take_requests(DAT_CONN_QUAL qualifier,
                                            const cm::RequestHandler& handler) override {
        auto listeners = std::make_unique<SocketListeners>();
        listeners->at_ia = sockets_.listen(address(), qualifier, handler);
        if (!listeners->at_ia) return nullptr;
        if (const auto second = second_address(); second && !address().covers(*second)) {
            listeners->at_port = sockets_.listen(*second, qualifier, handler);
            if (!listeners->at_port) return nullptr;
        }
        return listeners;
    }

    cm::Sockets sockets_;
};

std::unique_ptr<Transport> create(TransportOwner& owner, const cm::PortChoice& port) {
    return std::make_unique<ScmTransport>(owner, port);
}

}  // namespace

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    return cm::open_manager(owner, parameters, create);
}

}  // namespace dapple::verbs::scm
