// libdaplsoft: the core, the software transport and the extensions, wired together.
#include "provider/core/provider.hpp"

#include "extensions/ib.hpp"
#include "provider/soft/soft_transport.hpp"

namespace {

std::unique_ptr<dapple::Transport> open_transport(dapple::TransportOwner& owner,
                                                  const std::string& parameters) {
    return std::make_unique<dapple::soft::SoftTransport>(owner, parameters);
}

constexpr dapple::ProviderSpec spec{open_transport, dapple::ib::extension};

}  // namespace

extern "C" {

[[gnu::visibility("default")]] void dat_provider_init(const DAT_PROVIDER_INFO* info,
                                                      const char* parameters) {
    dapple::register_provider(spec, info, parameters);
}

[[gnu::visibility("default")]] void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
    dapple::unregister_provider(info);
}

[[gnu::visibility("default")]] DAT_RETURN dapl_extensions(DAT_HANDLE handle,
                                                          DAT_EXTENDED_OP operation,
                                                          va_list arguments) {
    return spec.extension.operate(handle, operation, arguments);
}
}
