// The three symbols that a provider library exports.
#include "provider/core/calls/registrations.hpp"

#pragma GCC visibility push(default)
extern "C" {

void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* parameters) {
    dapple::register_provider(dapple::provider_spec, info, parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO* info) { dapple::unregister_provider(info); }

// uDAPL 2.1.10's registry looks for this symbol, though it calls through the provider's table.
DAT_RETURN dapl_extensions(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
    return dapple::provider_spec.extension_op(handle, operation, arguments);
}

}  // extern "C"
#pragma GCC visibility pop
