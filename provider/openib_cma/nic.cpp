#include "provider/openib_cma/nic.hpp"

namespace dapple::verbs {

Nic::Nic(TransportOwner& adapter, const std::string& parameters)
    : owner(adapter),
      cm(owner.reactor, [this] { async.lose_device(); }),
      device(locate(cm, parameters)),
      async(owner, device),
      keepalive(owner.reactor, settings::read_milliseconds(settings::peer_timeout_ms)) {
    nobodys_.set_source(std::make_unique<Completions>(owner.reactor, device, async, nobodys_));
}

}  // namespace dapple::verbs
