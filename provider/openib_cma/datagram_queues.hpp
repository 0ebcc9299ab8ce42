// An unreliable datagram queue pair, and the address handles that it sends to.
#pragma once

#include "provider/core/spi/datagram.hpp"
#include "provider/openib_cma/nic.hpp"

namespace dapple::verbs {

std::unique_ptr<DatagramQueues> create_datagram_queues(Nic& nic, const ChannelSpec& spec);
std::unique_ptr<Destination> create_destination(Zone& zone, ibv_ah_attr path, Mailbox mailbox);

}  // namespace dapple::verbs
