// The dat.conf entries that this library serves.
#pragma once

#include <memory>

#include "provider/core/ia.hpp"

namespace dapple {

void register_provider(const ProviderSpec& spec, const DAT_PROVIDER_INFO* info,
                       const char* parameters) noexcept;
void unregister_provider(const DAT_PROVIDER_INFO* info) noexcept;

// Gives the reason for a failed open to a registry that can add the entry's file and line. False
// in uDAPL 2.1.10's registry, which cannot.
bool tell_registry(const char* reason) noexcept;

// Fails with PROVIDER_NOT_FOUND.
std::shared_ptr<const Registration> find_registration(const char* name);

}  // namespace dapple
