// libdaploucm: the core and the IB extensions on the verbs transport, connected by ucm.
#include "provider/core/spi/provider.hpp"

#include "extensions/dto/calls.hpp"
#include "provider/core/calls/data_calls.hpp"
#include "provider/openib_ucm/transport.hpp"
#include "provider/verbs/fast_path.hpp"

namespace dapple {

constinit const ProviderSpec provider_spec{verbs::ucm::open_transport, ib::extension,
                                           ib::DtoCalls<verbs::FastCalls>::operate,
                                           DataCalls<verbs::FastCalls>::install};

}  // namespace dapple
