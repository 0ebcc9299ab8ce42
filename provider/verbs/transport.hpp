// The part of a Transport that is the same for every connection manager.
#pragma once

#include <concepts>

#include "provider/verbs/ia_resources.hpp"
#include "provider/verbs/queues/shared_receive_queue.hpp"
#include "provider/verbs/window.hpp"

namespace dapple::verbs {

// A connection manager derives from this, and adds connect(), listen() and datagrams(). Its
// `Resources` open the device, and are made from the constructor's arguments.
template <std::derived_from<IaResources> Resources>
class VerbsTransport : public Transport {
public:
    template <typename... Arguments>
    explicit VerbsTransport(TransportOwner& owner, const Arguments&... arguments)
        : ia_(owner, arguments...) {}

    const Capabilities& capabilities() const noexcept override { return ia_.device.capabilities(); }
    const Address& address() const noexcept override { return ia_.device.address(); }
    std::optional<uint64_t> device_counter(std::string_view name) const override {
        return ia_.device.read_counter(name);
    }

    std::unique_ptr<Zone> create_zone() override {
        return std::make_unique<ProtectionDomain>(ia_.device, inline_limit_);
    }
    std::unique_ptr<Region> create_region(Zone& zone, const RegionSpec& spec) override {
        return std::make_unique<MemoryRegion>(ProtectionDomain::of(zone), spec);
    }
    std::unique_ptr<Window> create_window(Zone& zone, WindowScope scope) override {
        return std::make_unique<MemoryWindow>(ProtectionDomain::of(zone), scope);
    }

    std::unique_ptr<CompletionSource> create_source(EventQueue& queue) override {
        return std::make_unique<Completions>(ia_.owner.reactor, ia_.device, ia_.async, queue);
    }
    std::unique_ptr<SharedQueue> create_shared_queue(const SharedQueueSpec& spec) override {
        return std::make_unique<SharedReceiveQueue>(ia_.owner, ia_.async, spec);
    }

protected:
    Resources ia_;

private:
    const uint32_t inline_limit_ =
        static_cast<uint32_t>(settings::read_number(settings::max_inline));
};

}  // namespace dapple::verbs
