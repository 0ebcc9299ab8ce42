// An unreliable datagram (UD) queue pair, and the address handles that it sends to.
#pragma once

#include "provider/core/spi/datagram.hpp"
#include "provider/verbs/ia_resources.hpp"

namespace dapple::verbs {

// `init` moves the queue pair to INIT, and gives its port, partition and Q_Key.
std::unique_ptr<DatagramQueues> create_datagram_queues(IaResources& ia, const ChannelSpec& spec,
                                                       const QpAttributes& init);
std::unique_ptr<Destination> create_destination(Zone& zone, ibv_ah_attr path, Mailbox mailbox);

}  // namespace dapple::verbs
