// The parts of one provider library. Each provider defines `provider_spec` in its provider.cpp, and
// the entry points in exports.cpp use it.
#pragma once

#include <dat2/dat_registry.h>

#include <cstdarg>

#include "provider/core/spi/extension.hpp"
#include "provider/core/spi/transport.hpp"

namespace dapple {

struct ProviderSpec {
    TransportFactory open_transport;
    const Extension& extension;
    // These two are instantiated with the transport's fast path (fast_path.hpp).
    DAT_RETURN (*extension_op)(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);
    void (*install_data_calls)(DAT_PROVIDER& table) noexcept;
};

extern const ProviderSpec provider_spec;

}  // namespace dapple
