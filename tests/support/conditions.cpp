#include "tests/support/conditions.hpp"

#include "tests/support/scenario.hpp"

namespace dapple::test {

bool on_soft() { return Adapter().is_soft(); }
bool on_verbs() { return !on_soft(); }
bool on_soft_roce() { return Adapter().is_soft_roce(); }

bool on_shm() { return on_soft() && Pair().client.link() == "shm"; }
bool on_tcp() { return on_soft() && Pair().client.link() == "tcp"; }

bool not_on_iwarp_device() { return !is_iwarp_device(Adapter()); }

bool has_immediate_data() { return Adapter().supports(Op::write_immediate); }
bool has_atomics() { return Adapter().supports(Op::fetch_add); }
bool has_datagrams() { return Adapter().attribute(DAT_IB_ATTR_UD) == "TRUE"; }
bool has_ip_address() { return Adapter().attribute("DAT_IB_PROVIDER_NAME") != "UCM"; }

bool has_pz_windows() { return Adapter().supports(DAT_RMR_SCOPE_PZ); }
bool has_ep_windows() { return Adapter().supports(DAT_RMR_SCOPE_EP); }

}  // namespace dapple::test
