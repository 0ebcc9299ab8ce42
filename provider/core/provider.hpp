// What one provider library is made of. Its one wiring file defines `provider_spec`, which
// the entry points in exports.cpp serve.
#pragma once

#include "provider/core/extension.hpp"
#include "provider/core/transport.hpp"

namespace dapple {

struct ProviderSpec {
    TransportFactory open_transport;
    const Extension& extension;
};

extern const ProviderSpec provider_spec;

}  // namespace dapple
