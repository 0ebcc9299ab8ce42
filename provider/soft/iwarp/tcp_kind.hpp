// The software transport's TCP link, which speaks iWARP.
#pragma once

#include <memory>

#include "provider/soft/link.hpp"

namespace dapple::soft::iwarp {

// Reads the settings. The result must outlive the request readers, requests and links that it
// creates.
std::unique_ptr<LinkKind> make_tcp_kind(TransportOwner& owner);

}  // namespace dapple::soft::iwarp
