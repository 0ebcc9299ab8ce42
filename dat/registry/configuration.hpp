// The process's view of dat.conf.
#pragma once

#include <memory>

#include "dat/registry/catalogue.hpp"

namespace dapple::registry {

// Reads the file again, so that a mended one needs no restart. Its faults are logged only when it
// has changed.
std::shared_ptr<const Catalogue> current_catalogue();

}  // namespace dapple::registry
