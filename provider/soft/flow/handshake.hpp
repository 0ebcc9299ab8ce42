// The two sides of the exchange that setup.hpp describes.
#pragma once

#include "provider/soft/flow/connection_manager.hpp"
#include "provider/soft/flow/stack.hpp"

namespace dapple::soft::flow {

// What the flow links of one IA share.
struct FlowShared {
    // Throws Failure.
    explicit FlowShared(const CarrierContext& context);

    std::vector<PortAddress> port_addresses();

    Reactor& reactor;
    const Duration handshake_timeout;
    NudgeSockets nudges;
    ConnectionManager manager;
    Stack stack;
};

// Throws Failure.
std::unique_ptr<Handshake> make_active_handshake(FlowShared& shared, LinkOwner& owner,
                                                 const DialSpec& spec);

// Answers a request that a listener at `local` has got from `from`. Returns null if it has been
// refused. Throws Failure.
std::unique_ptr<LinkRequest> make_request(FlowShared& shared, const SetupMessage& request,
                                          const Address& local, const Address& from);

}  // namespace dapple::soft::flow
