// libdaplofa: the core and the IB extensions on the verbs transport.
#include "provider/core/provider.hpp"

#include "extensions/dto_calls.hpp"
#include "provider/core/data_calls.hpp"
#include "provider/openib_cma/shortcuts.hpp"
#include "provider/openib_cma/transport.hpp"

namespace dapple {

constinit const ProviderSpec provider_spec{verbs::open_transport, ib::extension,
                                           ib::DtoCalls<verbs::Shortcuts>::operate,
                                           DataCalls<verbs::Shortcuts>::install};

}  // namespace dapple
