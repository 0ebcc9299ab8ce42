// libdaplofa: the core and the IB extensions on the verbs transport.
#include "provider/core/provider.hpp"

#include "extensions/ib.hpp"
#include "provider/openib_cma/transport.hpp"

namespace dapple {

constinit const ProviderSpec provider_spec{verbs::open_transport, ib::extension};

}  // namespace dapple
