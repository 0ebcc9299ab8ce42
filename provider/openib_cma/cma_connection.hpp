// The rdma_cm handshake of an RC connection. Everything runs under the control lock.
#pragma once

#include "provider/openib_cma/cma_resources.hpp"

namespace dapple::verbs::cma {

// Returns the active side of a connection. It sends nothing before Channel::start().
std::unique_ptr<Channel> create_connection(CmaResources& ia, const ChannelSpec& spec,
                                           const ConnectSpec& to);

// Returns the passive side, which will accept `request`. It takes over `id` unless this throws.
std::unique_ptr<Channel> accept_connection(CmaResources& ia, const ChannelSpec& spec, CmId& id,
                                           const rdma_conn_param& request, Bytes private_data);

}  // namespace dapple::verbs::cma
