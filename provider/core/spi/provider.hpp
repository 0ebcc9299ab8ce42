// What one provider library is made of. Its one wiring file defines `provider_spec`, which
// the entry points in exports.cpp serve.
#pragma once

#include <dat2/dat_registry.h>

#include <cstdarg>

#include "provider/core/spi/extension.hpp"
#include "provider/core/spi/transport.hpp"

namespace dapple {

struct ProviderSpec {
    TransportFactory open_transport;
    const Extension& extension;
    // These two are compiled around the transport's shortcuts (express.hpp).
    DAT_RETURN (*extension_op)(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);
    void (*install_data_calls)(DAT_PROVIDER& table) noexcept;
};

extern const ProviderSpec provider_spec;

}  // namespace dapple
