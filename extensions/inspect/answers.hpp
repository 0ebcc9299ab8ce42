// The replies to datinfo's questions. datinfo(1) describes their members.
#pragma once

#include <string>

#include "extensions/inspect/protocol.hpp"
#include "provider/core/spi/extension.hpp"

namespace dapple::inspect {

// Needs the control lock, and keeps it. A list is cut into pages so that this is brief.
std::string answer(Ia& ia, const Request& request);

}  // namespace dapple::inspect
