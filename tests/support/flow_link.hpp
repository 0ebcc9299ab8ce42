// The flow link's one difference: no kernel answers for a peer, or reports its death unasked.
#pragma once

#include "tests/support/scenario.hpp"

namespace dapple::test {

// This opens no IA, so a test may call it before it forks.
inline bool is_flow_ia() { return ia_name().starts_with("dapl-flow"); }

// For a test that kills an idle peer, which only the next keepalive finds out. Call it before any
// IA is opened.
inline void hasten_flow_keepalives() {
    if (is_flow_ia()) set_setting("DAPL_PEER_TIMEOUT_MS", text(2000 * slowdown()).c_str());
}

}  // namespace dapple::test
