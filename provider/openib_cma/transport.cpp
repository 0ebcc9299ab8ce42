#include "provider/openib_cma/transport.hpp"

#include "provider/openib_cma/connection.hpp"
#include "provider/openib_cma/datagram_port.hpp"
#include "provider/openib_cma/listener.hpp"
#include "provider/openib_cma/window.hpp"

namespace dapple::verbs {
namespace {

class VerbsTransport final : public Transport {
public:
    VerbsTransport(TransportOwner& owner, const std::string& parameters)
        : nic_(owner, parameters) {}

    const Capabilities& capabilities() const noexcept override {
        return nic_.device.capabilities();
    }
    const Address& address() const noexcept override { return nic_.device.address(); }
    std::optional<uint64_t> device_counter(std::string_view name) const override {
        return nic_.device.read_counter(name);
    }

    std::unique_ptr<Zone> create_zone() override {
        return std::make_unique<Domain>(nic_.device, inline_limit_);
    }
    std::unique_ptr<Region> create_region(Zone& zone, const RegionSpec& spec) override {
        return std::make_unique<MemoryRegion>(Domain::of(zone), spec);
    }
    std::unique_ptr<Window> create_window(Zone& zone, WindowScope scope) override {
        return std::make_unique<MemoryWindow>(Domain::of(zone), scope);
    }

    std::unique_ptr<CompletionSource> create_source(EventQueue& queue) override {
        return std::make_unique<Completions>(nic_.owner.reactor, nic_.device, nic_.async, queue);
    }
    std::unique_ptr<SharedQueue> create_shared_queue(const SharedQueueSpec& spec) override {
        return std::make_unique<SharedReceives>(nic_.owner, nic_.async, spec);
    }

    std::unique_ptr<Channel> connect(const ChannelSpec& spec, const ConnectSpec& to) override {
        return std::make_unique<Connection>(nic_, spec, to);
    }
    std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier,
                                     ConnectRequestHandler handler) override {
        std::unique_ptr<Listener> listener = verbs::listen(nic_, qualifier, std::move(handler));
        if (!listener || !capabilities().datagrams) return listener;
        return datagrams_.listen(qualifier, std::move(listener));
    }

    DatagramPort* datagrams() noexcept override {
        return capabilities().datagrams ? &datagrams_ : nullptr;
    }

private:
    Nic nic_;
    CmDatagramPort datagrams_{nic_};
    const uint32_t inline_limit_ =
        static_cast<uint32_t>(settings::read_number(settings::max_inline));
};

}  // namespace

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    require_any_device();
    return std::make_unique<VerbsTransport>(owner, parameters);
}

}  // namespace dapple::verbs
