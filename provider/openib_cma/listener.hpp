// Listening, and the requests that it brings. Under the control lock.
#pragma once

#include "provider/openib_cma/nic.hpp"

namespace dapple::verbs {

// Null if the qualifier is in use.
std::unique_ptr<Listener> listen(Nic& nic, DAT_CONN_QUAL qualifier, ConnectRequestHandler handler);

}  // namespace dapple::verbs
