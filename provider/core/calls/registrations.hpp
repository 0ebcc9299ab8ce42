// The dat.conf entries that this library serves.
#pragma once

#include <memory>

#include "provider/core/ia.hpp"

namespace dapple {

void register_provider(const ProviderSpec& spec, const DAT_PROVIDER_INFO* info,
                       const char* parameters) noexcept;
void unregister_provider(const DAT_PROVIDER_INFO* info) noexcept;

// Passes the reason for a failed open to the registry, which adds the entry's file and line.
// Returns false with uDAPL 2.1.10's registry, which has no such call.
bool tell_registry(const char* reason) noexcept;

// Returns the entry named `name`, or fails with PROVIDER_NOT_FOUND.
std::shared_ptr<const Registration> find_registration(const char* name);

}  // namespace dapple
