// An IA's socket for `datinfo --pid`. The reactor serves it, so it costs nothing until it is asked.
#pragma once

#include <memory>

#include "provider/core/spi/extension.hpp"

namespace dapple::inspect {

// Returns null if this process may not have such a socket. Throws Failure for a shortage.
std::unique_ptr<Interface> open_inspector(Ia& ia);

}  // namespace dapple::inspect
