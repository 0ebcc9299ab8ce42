// Listens for rdma_cm connection requests. Everything runs under the control lock.
#pragma once

#include "provider/openib_cma/cma_resources.hpp"

namespace dapple::verbs::cma {

// Returns null if the qualifier is in use.
std::unique_ptr<Listener> listen(CmaResources& ia, DAT_CONN_QUAL qualifier,
                                 ConnectRequestHandler handler);

}  // namespace dapple::verbs::cma
