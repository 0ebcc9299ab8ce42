// The running providers. Each is one library serving one IA name, from its init to its fini.
#pragma once

#include <dat2/dat_registry.h>

#include <memory>
#include <string>

#include "dat/registry/catalogue.hpp"
#include "dat/registry/library.hpp"

namespace dapple::registry {

struct Provider {
    DAT_PROVIDER_INFO info{};
    std::string parameters;  // a provider may keep the pointer that init gave it
    Library library;         // not loaded if the program registered the table itself
    const DAT_PROVIDER* table = nullptr;
    size_t uses = 0;  // under the state lock
};

struct EndUse {
    void operator()(Provider* provider) const noexcept;
};

// A counted reference to a provider. Releasing the last one calls its fini and unloads its library.
using ProviderUse = std::unique_ptr<Provider, EndUse>;

DAT_PROVIDER_INFO info_of(const Entry& entry);

// Initialises `library` for `entry`, unless it serves that name already. Returns null if the
// library registers no table.
ProviderUse use_provider(const Entry& entry, Library library);

// Returns a matching provider that the program registered itself, or null.
ProviderUse use_registered_provider(const Request& request);

DAT_RETURN add_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info);
DAT_RETURN remove_provider(const DAT_PROVIDER_INFO& info);

}  // namespace dapple::registry
