// The dat.conf entries that this library serves.
#pragma once

#include <memory>

#include "provider/core/ia.hpp"

namespace dapple {

// Fails with PROVIDER_NOT_FOUND.
std::shared_ptr<const Registration> find_registration(const char* name);

}  // namespace dapple
