// The software transport's TCP link, which speaks iWARP.
#pragma once

#include <memory>

#include "provider/soft/link.hpp"

namespace dapple::soft::iwarp {

// Reads the settings. The kind must outlive the greeters, offers and links that come from it.
std::unique_ptr<LinkKind> make_tcp_kind(TransportOwner& owner);

}  // namespace dapple::soft::iwarp
