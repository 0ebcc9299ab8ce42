// A provider that has IAs and nothing else. Like uDAPL's, it does not link libdat2. Its IA
// parameters say how it behaves, and its attributes say what it was given.
#include "tests/registry/test_provider.hpp"

#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <mutex>
#include <string>

#include "dat/common/status.hpp"

namespace {

using dapple::error;
using dapple::test::ProviderCounts;

struct Service {
    DAT_PROVIDER table;
    std::string parameters;
};

struct Ia {
    DAT_PROVIDER* table;  // points to the copy below, as in Dapple's providers
    DAT_PROVIDER own_table;
    std::string name;
    std::string parameters;
};

std::mutex services_lock;
std::map<std::string, Service> services;
ProviderCounts counts;

Ia& as_ia(DAT_HANDLE handle) { return *static_cast<Ia*>(handle); }

DAT_RETURN open_ia(char* name, DAT_COUNT, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* handle) {
    if (async_evd != nullptr) *async_evd = &counts;  // even if the open then fails
    const std::scoped_lock lock(services_lock);
    const auto& [table, parameters] = services.at(name);
    if (parameters == "short-of-memory")
        return error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    if (parameters == "fail-silently") return DAT_INTERNAL_ERROR;
    if (parameters.starts_with('/') && access(parameters.c_str(), F_OK) != 0) {
        dapple_report_open_failure("the device is unplugged");
        return DAT_INVALID_ADDRESS;
    }
    auto* const ia = new Ia{nullptr, table, name, parameters};
    ia->table = &ia->own_table;
    *handle = ia;
    ++counts.open_ias;
    return DAT_SUCCESS;
}

DAT_RETURN close_ia(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
    if (flags == DAT_CLOSE_GRACEFUL_FLAG && as_ia(handle).parameters == "busy") {
        return error(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE);
    }
    delete &as_ia(handle);
    --counts.open_ias;
    return DAT_SUCCESS;
}

DAT_RETURN query_ia(DAT_IA_HANDLE handle, DAT_EVD_HANDLE*, DAT_IA_ATTR_MASK, DAT_IA_ATTR* attr,
                    DAT_PROVIDER_ATTR_MASK, DAT_PROVIDER_ATTR* provider) {
    static DAT_NAMED_ATTR feature = {"TEST_FEATURE", "TRUE"};
    Dl_info self{};
    dladdr(&counts, &self);
    const std::string path = self.dli_fname;
    *attr = {};
    as_ia(handle).parameters.copy(attr->adapter_name, DAT_NAME_MAX_LENGTH - 1);
    path.substr(path.rfind('/') + 1).copy(attr->vendor_name, DAT_NAME_MAX_LENGTH - 1);
    attr->max_eps = 1234;
    if (provider != nullptr) {
        *provider = {};
        as_ia(handle).name.copy(provider->provider_name, DAT_NAME_MAX_LENGTH - 1);
        provider->num_provider_specific_attr = 1;
        provider->provider_specific_attr = &feature;
    }
    return DAT_SUCCESS;
}

DAT_RETURN ia_is_related(DAT_IA_HANDLE handle, char* other, DAT_BOOLEAN* answer) {
    const std::string& parameters = as_ia(handle).parameters;
    if (!parameters.starts_with("partner ")) return DAT_MODEL_NOT_SUPPORTED;
    *answer = parameters == std::string("partner ") + other ? DAT_TRUE : DAT_FALSE;
    return DAT_SUCCESS;
}

DAT_RETURN run_extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
    if (op == DAT_IB_CLOSE_QUERY_OP) return close_ia(handle, DAT_CLOSE_ABRUPT_FLAG);
    if (op == DAT_IB_OPEN_QUERY_OP) {
        auto* const ia = va_arg(arguments, DAT_IA_HANDLE*);
        const auto mask = va_arg(arguments, DAT_IA_ATTR_MASK);
        auto* const attr = va_arg(arguments, DAT_IA_ATTR*);
        if (const DAT_RETURN code = open_ia(static_cast<char*>(handle), 0, nullptr, ia))
            return code;
        return query_ia(*ia, nullptr, mask, attr, 0, nullptr);
    }
    if (op != DAPPLE_OP_COUNTER_BY_NAME) return DAT_NOT_IMPLEMENTED;
    const std::string name = va_arg(arguments, const char*);
    *va_arg(arguments, DAT_UINT64*) = name.size() + as_ia(handle).name.size();
    return DAT_SUCCESS;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* parameters) {
    const std::scoped_lock lock(services_lock);
    const std::string behaviour = parameters;
    ++counts.inits;
    if (behaviour == "decline-with-reason") dapple_report_open_failure("the parameters are wrong");
    if (behaviour == "chatter") std::puts("a provider's chatter");
    if (behaviour.starts_with("decline")) return;

    Service& service = services[info->ia_name] = {{}, behaviour};
    service.table.ia_open_func = open_ia;
    service.table.ia_close_func = close_ia;
    service.table.ia_query_func = query_ia;
    service.table.ia_ha_related_func = ia_is_related;
    service.table.handle_extendedop_func = run_extension;
    dat_registry_add_provider(&service.table, info);
}

void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
    const std::scoped_lock lock(services_lock);
    if (dat_registry_remove_provider(&services.at(info->ia_name).table, info) == DAT_SUCCESS) {
        ++counts.finis;
    }
    services.erase(info->ia_name);
}

ProviderCounts* test_provider_counts() { return &counts; }
}
#pragma GCC visibility pop
