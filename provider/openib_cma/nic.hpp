// What all the objects of one IA share.
#pragma once

#include "dat/common/settings.hpp"
#include "provider/openib_cma/async_events.hpp"
#include "provider/openib_cma/cm.hpp"
#include "provider/openib_cma/completions.hpp"
#include "provider/openib_cma/keepalive.hpp"

namespace dapple::verbs {

// How long rdma_cm may take over one step, and how often the step is repeated after that.
struct Persistence {
    Persistence(const settings::Setting& timeout, const settings::Setting& count)
        : timeout_ms(static_cast<int>(settings::read_number(timeout))),
          retries(static_cast<uint32_t>(settings::read_number(count))) {}

    int timeout_ms;
    uint32_t retries;
};

class Nic : NonCopyable {
public:
    Nic(TransportOwner& adapter, const std::string& parameters);

    // Where a work queue completes. One that has no EVD still needs a CQ.
    Completions& completions_of(const WorkQueue& work) noexcept {
        return Completions::of(work.events() != nullptr ? *work.events() : nobodys_);
    }

    TransportOwner& owner;
    const Persistence address_resolution{settings::arp_timeout_ms, settings::arp_retry_count};
    const Persistence route_resolution{settings::route_timeout_ms, settings::route_retry_count};
    CmChannel cm;
    const Device device;
    AsyncEvents async;
    Keepalive keepalive;

private:
    class NobodysEvents final : public EventQueue {
    public:
        using EventQueue::set_source;
        void interrupt_sleep() noexcept override {}

    private:
        void announce() noexcept override {}
    };

    NobodysEvents nobodys_;
};

// The two ends of an attempt: the listener's address, and an identifier bound to the IA's.
Address destination_of(const Device& device, const ConnectSpec& to);
CmId source_id(Nic& nic, CmTarget& target, uint8_t type_of_service,
               rdma_port_space space = RDMA_PS_TCP);

}  // namespace dapple::verbs
