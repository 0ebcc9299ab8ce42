#include "provider/soft/flow/flow_carrier.hpp"

#include "dat/common/settings.hpp"
#include "provider/soft/flow/flow_link.hpp"
#include "provider/soft/flow/handshake.hpp"

namespace dapple::soft::flow {
namespace {

class FlowListener final : public Listener {
public:
    FlowListener(FlowShared& shared, std::unique_ptr<UdpSocket> socket, LinkRequestHandler handler)
        : socket_(shared.manager, std::move(socket),
                  [this, &shared, handler = std::move(handler)](const SetupMessage& message,
                                                                const Address& from) {
                      auto request = make_request(shared, message, socket_.address(), from);
                      if (request) handler(std::move(request));
                  }) {}

private:
    SetupSocket socket_;
};

class FlowCarrier final : public Carrier {
public:
    explicit FlowCarrier(const CarrierContext& context) : shared_(context) {}

    std::unique_ptr<Listener> listen(const ServiceAddress& at,
                                     LinkRequestHandler handler) override {
        auto socket = std::make_unique<UdpSocket>(at.address.family());
        if (!socket->bind(at.address)) return nullptr;
        return std::make_unique<FlowListener>(shared_, std::move(socket), std::move(handler));
    }

    bool reaches(const DialSpec& /*spec*/) const noexcept override { return true; }
    bool may_have_listener(const Address& address) const noexcept override {
        return may_have_udp_listener(address);
    }
    std::unique_ptr<Handshake> dial(LinkOwner& owner, const DialSpec& spec) override {
        return make_active_handshake(shared_, owner, spec);
    }

    void poll(std::span<Link* const> links, std::span<bool> ready) noexcept override {
        shared_.stack.poll();
        for (size_t i = 0; i < links.size(); ++i)
            ready[i] = static_cast<FlowLink*>(links[i])->poll();
    }

    void process_exiting() noexcept override { shared_.stack.shut_down(); }

private:
    FlowShared shared_;
};

}  // namespace

FlowShared::FlowShared(const CarrierContext& context)
    : reactor(context.owner.reactor),
      handshake_timeout(settings::read_milliseconds(settings::handshake_timeout_ms)),
      nudges(context.threads, context.owner.ports),
      manager(context.owner),
      stack(context) {}

std::vector<PortAddress> FlowShared::port_addresses() {
    std::vector<PortAddress> addresses;
    for (const Rail& rail : stack.rails()) addresses.push_back(rail.port->address());
    return addresses;
}

std::unique_ptr<Carrier> make_carrier(const CarrierContext& context) {
    return std::make_unique<FlowCarrier>(context);
}

}  // namespace dapple::soft::flow
