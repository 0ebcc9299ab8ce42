// What one provider library is made of. Its one wiring file fills in a ProviderSpec and exports
// dat_provider_init and dat_provider_fini, which call the two functions below.
#pragma once

#include "provider/core/extension.hpp"
#include "provider/core/transport.hpp"

namespace dapple {

struct ProviderSpec {
    TransportFactory open_transport;
    const Extension& extension;
};

// `spec` lives as long as the library.
void register_provider(const ProviderSpec& spec, const DAT_PROVIDER_INFO* info,
                       const char* parameters) noexcept;
void unregister_provider(const DAT_PROVIDER_INFO* info) noexcept;

}  // namespace dapple
