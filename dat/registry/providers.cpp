#include "dat/registry/providers.hpp"

#include <algorithm>
#include <cstring>
#include <list>
#include <utility>

#include "dat/common/status.hpp"
#include "dat/registry/locks.hpp"

namespace dapple::registry {
namespace {

// This is a list so that a provider can be spliced in and out without allocating or changing its
// address.
using Providers = std::list<Provider>;

// The provider whose init or fini this thread is running. A table that is added or removed
// meanwhile belongs to that provider, so two libraries can serve one name at once, as happens
// during a fallback.
thread_local Provider* in_callback = nullptr;

class Callback {
public:
    explicit Callback(Provider& provider) : outer_(std::exchange(in_callback, &provider)) {}
    ~Callback() { in_callback = outer_; }
    Callback(const Callback&) = delete;
    Callback& operator=(const Callback&) = delete;

private:
    Provider* outer_;
};

bool same_name(const DAT_PROVIDER_INFO& a, const DAT_PROVIDER_INFO& b) {
    return std::strncmp(a.ia_name, b.ia_name, DAT_NAME_MAX_LENGTH) == 0;
}

bool is_own_callback(const DAT_PROVIDER_INFO& info) {
    return in_callback != nullptr && same_name(in_callback->info, info);
}

template <typename Predicate>
ProviderUse use_first(Predicate fits) {
    const std::scoped_lock lock(state_lock());
    for (Provider& provider : singleton<Providers>()) {
        if (!fits(provider)) continue;
        ++provider.uses;
        return ProviderUse(&provider);
    }
    return nullptr;
}

Providers::iterator find_registered(Providers& providers, const DAT_PROVIDER_INFO& info) {
    return std::find_if(providers.begin(), providers.end(), [&](const Provider& each) {
        return !each.library.loaded() && same_name(each.info, info) &&
               each.info.dapl_version_major == info.dapl_version_major &&
               each.info.dapl_version_minor == info.dapl_version_minor &&
               each.info.is_thread_safe == info.is_thread_safe;
    });
}

}  // namespace

DAT_PROVIDER_INFO info_of(const Entry& entry) {
    DAT_PROVIDER_INFO info{{}, entry.major, entry.minor, entry.thread_safe ? DAT_TRUE : DAT_FALSE};
    entry.name.copy(info.ia_name, DAT_NAME_MAX_LENGTH - 1);
    return info;
}

ProviderUse use_provider(const Entry& entry, Library library) {
    Providers fresh;  // outlives the lock, so that an unwanted library is unloaded outside it
    Provider& provider = fresh.emplace_back();
    provider.info = info_of(entry);
    provider.parameters = entry.parameters;
    provider.library = std::move(library);

    const std::scoped_lock lifecycle(lifecycle_lock());
    ProviderUse running = use_first([&](const Provider& each) {
        return each.library.same_as(provider.library) && same_name(each.info, provider.info);
    });
    if (running) return running;

    const Callback callback(provider);
    provider.library.init(provider.info, provider.parameters);
    if (provider.table == nullptr) return nullptr;

    const std::scoped_lock lock(state_lock());
    provider.uses = 1;
    singleton<Providers>().splice(singleton<Providers>().end(), fresh);
    return ProviderUse(&provider);
}

ProviderUse use_registered_provider(const Request& request) {
    return use_first([&](const Provider& each) {
        return !each.library.loaded() && request.name == each.info.ia_name &&
               request.accepts(each.info.dapl_version_major, each.info.dapl_version_minor);
    });
}

void EndUse::operator()(Provider* provider) const noexcept {
    Providers ended;  // outlives the lock, as in use_provider
    const std::scoped_lock lifecycle(lifecycle_lock());
    {
        const std::scoped_lock lock(state_lock());
        if (--provider->uses != 0 || !provider->library.loaded()) return;
        auto& providers = singleton<Providers>();
        ended.splice(ended.end(), providers,
                     std::find_if(providers.begin(), providers.end(),
                                  [&](const Provider& each) { return &each == provider; }));
    }
    const Callback callback(*provider);
    provider->library.fini(provider->info);
}

DAT_RETURN add_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info) {
    if (is_own_callback(info)) {
        if (in_callback->table != nullptr) return error(DAT_PROVIDER_ALREADY_REGISTERED);
        in_callback->table = &table;
        return DAT_SUCCESS;
    }
    const std::scoped_lock lock(state_lock());
    auto& providers = singleton<Providers>();
    if (find_registered(providers, info) != providers.end()) {
        return error(DAT_PROVIDER_ALREADY_REGISTERED);
    }
    Provider& provider = providers.emplace_back();
    provider.info = info;
    provider.table = &table;
    return DAT_SUCCESS;
}

DAT_RETURN remove_provider(const DAT_PROVIDER_INFO& info) {
    if (is_own_callback(info)) {
        in_callback->table = nullptr;
        return DAT_SUCCESS;
    }
    const std::scoped_lock lock(state_lock());
    auto& providers = singleton<Providers>();
    const auto found = find_registered(providers, info);
    if (found == providers.end()) {
        const bool running =
            std::any_of(providers.begin(), providers.end(),
                        [&](const Provider& each) { return same_name(each.info, info); });
        return running ? error(DAT_PROVIDER_IN_USE)
                       : error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
    }
    if (found->uses != 0) return error(DAT_PROVIDER_IN_USE);
    providers.erase(found);
    return DAT_SUCCESS;
}

}  // namespace dapple::registry
