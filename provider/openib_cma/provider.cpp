// libdaplofa: the core and the IB extensions on the verbs transport.
#include "provider/core/provider.hpp"

#include "extensions/ib.hpp"
#include "provider/openib_cma/transport.hpp"

namespace {

constexpr dapple::ProviderSpec openib_cma{dapple::verbs::open_transport, dapple::ib::extension};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* parameters) {
    dapple::register_provider(openib_cma, info, parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO* info) { dapple::unregister_provider(info); }

// uDAPL 2.1.10's registry looks for it, though it calls through the provider's table.
DAT_RETURN dapl_extensions(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
    return openib_cma.extension.operate(handle, operation, arguments);
}

}  // extern "C"
#pragma GCC visibility pop
