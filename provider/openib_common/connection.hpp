// An RC connection that a Handshake sets up. Everything runs under the control lock.
#pragma once

#include "provider/openib_common/handshake.hpp"
#include "provider/openib_common/port.hpp"

namespace dapple::verbs::cm {

// Returns the active side of a connection. It sends nothing before Channel::start().
std::unique_ptr<Channel> create_connection(Port& port, const ChannelSpec& spec,
                                           std::unique_ptr<Handshake> handshake,
                                           const ConnectSpec& to);

// Returns the passive side, which will accept `request`. It takes over `handshake` unless this
// throws.
std::unique_ptr<Channel> accept_connection(Port& port, const ChannelSpec& spec,
                                           std::unique_ptr<Handshake>& handshake,
                                           const Message& request, Bytes private_data);

}  // namespace dapple::verbs::cm
