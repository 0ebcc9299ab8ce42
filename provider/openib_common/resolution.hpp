// A connect or accept of a datagram endpoint, in which a Handshake only exchanges addresses.
// Everything runs under the control lock.
#pragma once

#include "provider/core/spi/datagram.hpp"
#include "provider/openib_common/handshake.hpp"
#include "provider/openib_common/port.hpp"

namespace dapple::verbs::cm {

std::unique_ptr<Resolution> create_resolution(Port& port, const ResolutionSpec& spec,
                                              std::unique_ptr<Handshake> handshake,
                                              const ConnectSpec& to);

// This takes over `handshake` unless it throws.
std::unique_ptr<Resolution> accept_resolution(Port& port, const ResolutionSpec& spec,
                                              std::unique_ptr<Handshake>& handshake,
                                              const Message& request, Bytes private_data);

}  // namespace dapple::verbs::cm
