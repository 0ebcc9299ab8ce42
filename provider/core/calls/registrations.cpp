#include "provider/core/calls/registrations.hpp"

#include <dat2/dapple.h>
#include <dat2/dat_registry.h>

#include <algorithm>
#include <cstring>

#include "provider/core/calls/entry.hpp"
#include "provider/core/sys/mutex.hpp"
#include "provider/core/sys/never_destroyed.hpp"

#pragma weak dapple_report_open_failure

namespace dapple {
namespace {

using Registrations = std::list<std::shared_ptr<Registration>>;

Mutex registrations_lock{LockRank::registrations};
NeverDestroyed<Registrations> registrations;

DAT_PROVIDER make_table(const ProviderSpec& spec) {
    DAT_PROVIDER table{};
    for (const auto install : {install_ia_calls, install_pz_calls, install_lmr_calls,
                               install_rmr_calls, install_evd_calls, install_cno_calls,
                               install_srq_calls, install_ep_calls, install_connection_calls,
                               install_post_calls, install_service_point_calls, install_cr_calls}) {
        install(table);
    }
    spec.install_data_calls(table);
    table.handle_extendedop_func = spec.extension_op;
    annotate_data_calls(table);
    return table;
}

bool same_entry(const DAT_PROVIDER_INFO& a, const DAT_PROVIDER_INFO& b) {
    return std::strcmp(a.ia_name, b.ia_name) == 0 && a.dapl_version_major == b.dapl_version_major &&
           a.dapl_version_minor == b.dapl_version_minor && a.is_thread_safe == b.is_thread_safe;
}

void watch_for_forks() {
    const auto lock = [] { registrations_lock.lock(); };
    const auto unlock = [] { registrations_lock.unlock(); };
    static const int outcome = pthread_atfork(lock, unlock, unlock);
    if (outcome != 0) throw std::bad_alloc();
}

}  // namespace

void register_provider(const ProviderSpec& spec, const DAT_PROVIDER_INFO* info,
                       const char* parameters) noexcept {
    const DAT_RETURN outcome = guarded("dat_provider_init", [&] {
        require(info != nullptr, bad_argument(1));
        watch_for_forks();
        Registrations added{std::make_shared<Registration>(
            Registration{make_table(spec), *info, parameters != nullptr ? parameters : "", spec})};
        Registration& entry = *added.front();
        entry.table.device_name = entry.info.ia_name;
        const DAT_RETURN refused = dat_registry_add_provider(&entry.table, info);
        require(refused == DAT_SUCCESS, refused);
        const std::lock_guard guard(registrations_lock);
        registrations->splice(registrations->begin(), added);
    });
    if (DAT_GET_TYPE(outcome) == DAT_INSUFFICIENT_RESOURCES) tell_registry("out of memory");
}

bool tell_registry(const char* reason) noexcept {
    if (dapple_report_open_failure == nullptr) return false;
    dapple_report_open_failure(reason);
    return true;
}

void unregister_provider(const DAT_PROVIDER_INFO* info) noexcept {
    if (info == nullptr) return;
    Registrations removed;
    {
        const std::lock_guard guard(registrations_lock);
        const auto found = std::ranges::find_if(
            *registrations, [&](const auto& entry) { return same_entry(entry->info, *info); });
        if (found == registrations->end()) return;
        removed.splice(removed.end(), *registrations, found);
    }
    dat_registry_remove_provider(&removed.front()->table, info);
}

std::shared_ptr<const Registration> find_registration(const char* name) {
    const std::lock_guard guard(registrations_lock);
    for (const auto& entry : *registrations) {
        if (std::strcmp(entry->info.ia_name, name) == 0) return entry;
    }
    fail(error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED));
}

}  // namespace dapple
