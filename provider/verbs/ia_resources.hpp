// The device and the services that all the objects of one IA share.
#pragma once

#include "dat/common/settings.hpp"
#include "provider/verbs/async_events.hpp"
#include "provider/verbs/completions.hpp"
#include "provider/verbs/keepalive.hpp"

namespace dapple::verbs {

class IaResources : NonCopyable {
public:
    IaResources(TransportOwner& adapter, const DeviceSpec& spec)
        : owner(adapter),
          device(spec),
          async(owner, device),
          keepalive(owner.reactor, device, settings::read_milliseconds(settings::peer_timeout_ms)) {
        null_queue_.set_source(
            std::make_unique<Completions>(owner.reactor, device, async, null_queue_));
    }

    // Returns the CQs on which a work queue completes. Verbs requires a CQ even for a work queue
    // that has no EVD, and all such queues share one.
    Completions& completions_of(const WorkQueue& work) noexcept {
        return Completions::of(work.events() != nullptr ? *work.events() : null_queue_);
    }

    TransportOwner& owner;
    const Device device;
    AsyncEvents async;
    Keepalive keepalive;

private:
    class NullEventQueue final : public EventQueue {
    public:
        using EventQueue::set_source;
        void interrupt_sleep() noexcept override {}

    private:
        void announce() noexcept override {}
    };

    NullEventQueue null_queue_;
};

}  // namespace dapple::verbs
