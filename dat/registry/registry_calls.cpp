// The entry points that the registry answers itself.
#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "dat/common/status.hpp"
#include "dat/registry/adapters.hpp"
#include "dat/registry/configuration.hpp"
#include "dat/registry/failures.hpp"
#include "dat/registry/handles.hpp"
#include "dat/registry/providers.hpp"

using namespace dapple;
using namespace dapple::registry;

namespace {

constexpr DAT_RETURN bad_ia_handle = error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);

bool is_valid_name(const char* name) {
    return name != nullptr && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH;
}

DAT_RETURN check_open_arguments(const char* name, const DAT_IA_HANDLE* ia) {
    if (!is_valid_name(name)) {
        set_failure_text("the IA name is null, or longer than 255 bytes");
        return bad_argument(1);
    }
    if (ia == nullptr) {
        set_failure_text("the pointer for the IA handle is null");
        return bad_ia_handle;
    }
    set_failure_text("out of memory");  // remains if an exception ends the open
    return DAT_SUCCESS;
}

// Gives the provider its own copy of the arguments, so that they can be read again.
DAT_RETURN call_extension(const DAT_PROVIDER& table, DAT_HANDLE handle, DAT_EXTENDED_OP op,
                          va_list arguments) {
    if (table.handle_extendedop_func == nullptr) return error(DAT_NOT_IMPLEMENTED);
    va_list copy;
    va_copy(copy, arguments);
    const DAT_RETURN code = table.handle_extendedop_func(handle, op, copy);
    va_end(copy);
    return code;
}

// The provider gets the name in place of a handle, and the arguments after it.
DAT_RETURN open_by_extension(DAT_EXTENDED_OP op, va_list arguments) {
    const char* const name = va_arg(arguments, const char*);
    va_list ahead;
    va_copy(ahead, arguments);
    DAT_IA_HANDLE* const ia = va_arg(ahead, DAT_IA_HANDLE*);
    va_end(ahead);
    if (const DAT_RETURN code = check_open_arguments(name, ia)) return code;

    const auto open = [&](const DAT_PROVIDER& table, char* own_name, DAT_HANDLE& object) {
        const DAT_RETURN code = call_extension(table, own_name, op, arguments);
        if (code == DAT_SUCCESS) object = *ia;
        return code;
    };
    return guarded("dat_ib_open_query", [&] { return open_adapter({name}, open, *ia); });
}

[[gnu::cold]] DAT_RETURN open_or_close_by_extension(DAT_HANDLE handle, DAT_EXTENDED_OP op,
                                                    va_list arguments) {
    if ((op & DAT_OPEN_EXTENSION_BASE) != 0) return open_by_extension(op, arguments);
    const auto close = [&](DAT_HANDLE object) {
        return call_extension(table_of(object), object, op, arguments);
    };
    return close_adapter(handle, std::cref(close));
}

// Asks the IA `name` whether it is related to `other`. Returns nothing if its provider cannot tell.
std::optional<bool> ask_whether_related(const char* name, std::string other) {
    constexpr DAT_COUNT async_qlen = 8;
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    if (const DAT_RETURN code = dat_ia_open(name, async_qlen, &async_evd, &ia)) fail(code);

    DAT_HANDLE object = ia_object(ia);
    const auto ask = table_of(object).ia_ha_related_func;
    DAT_BOOLEAN related = DAT_FALSE;
    const bool answered = ask != nullptr && ask(object, other.data(), &related) == DAT_SUCCESS;
    dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
    if (!answered) return std::nullopt;
    return related != DAT_FALSE;
}

}  // namespace

#pragma GCC visibility push(default)

DAT_RETURN dat_ia_openv(const char* name, DAT_COUNT async_qlen, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 major, DAT_UINT32 minor,
                        DAT_BOOLEAN thread_safe) {
    if (const DAT_RETURN code = check_open_arguments(name, ia)) return code;
    if (async_evd == nullptr) {
        set_failure_text("the pointer for the asynchronous EVD is null");
        return bad_argument(3);
    }
    const auto open = [&](const DAT_PROVIDER& table, char* own_name, DAT_HANDLE& object) {
        // A provider that fails may leave a stale handle, which the next attempt would take as
        // input.
        DAT_EVD_HANDLE evd = *async_evd;
        const DAT_RETURN code = table.ia_open_func(own_name, async_qlen, &evd, &object);
        if (code == DAT_SUCCESS) *async_evd = evd;
        return code;
    };
    return guarded("dat_ia_open", [&] {
        return open_adapter({name, major, minor, thread_safe != DAT_FALSE}, open, *ia);
    });
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
    const auto close = [&](DAT_HANDLE object) {
        return table_of(object).ia_close_func(object, flags);
    };
    return close_adapter(ia, std::cref(close));  // by reference, so that closing never allocates
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...) {
    va_list arguments;
    va_start(arguments, op);
    DAT_RETURN code = error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
    if (op > 0 && (op & (DAT_OPEN_EXTENSION_BASE | DAT_CLOSE_EXTENSION_BASE)) != 0) {
        code = open_or_close_by_extension(handle, op, arguments);
    } else if (DAT_HANDLE object = any_object(handle)) {
        const auto slot = table_of(object).handle_extendedop_func;
        code = slot != nullptr ? slot(object, op, arguments) : error(DAT_NOT_IMPLEMENTED);
    }
    va_end(arguments);
    return code;
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count,
                                       DAT_PROVIDER_INFO* list[]) {
    return guarded("dat_registry_list_providers", [&] {
        require(count != nullptr, bad_argument(2));
        const auto entries = current_catalogue()->listed();
        *count = static_cast<DAT_COUNT>(entries.size());
        require(capacity > 0, bad_argument(1));
        require(list != nullptr, bad_argument(3));
        const DAT_COUNT returned = std::min(capacity, *count);
        for (DAT_COUNT index = 0; index < returned; ++index) {
            require(list[index] != nullptr, bad_argument(3));
            *list[index] = info_of(entries[index]);
        }
        *count = returned;
    });
}

DAT_RETURN dat_registry_providers_related(const char* first, const char* second,
                                          DAT_HA_RELATIONSHIP* relationship) {
    return guarded("dat_registry_providers_related", [&] {
        require(is_valid_name(first), bad_argument(1));
        require(is_valid_name(second), bad_argument(2));
        require(relationship != nullptr, bad_argument(3));
        const auto one = ask_whether_related(first, second);
        const auto other = ask_whether_related(second, first);
        if (!one && !other) {
            *relationship = DAT_HA_UNKNOWN;
        } else if (one && other && *one != *other) {
            *relationship = DAT_HA_CONFLICTING;
        } else {
            *relationship =
                one.value_or(false) || other.value_or(false) ? DAT_HA_TRUE : DAT_HA_FALSE;
        }
    });
}

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
    if (table == nullptr || table->ia_open_func == nullptr) return bad_argument(1);
    if (info == nullptr || !is_valid_name(info->ia_name)) return bad_argument(2);
    return guarded("dat_registry_add_provider", [&] { return add_provider(*table, *info); });
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
    if (table == nullptr) return bad_argument(1);
    if (info == nullptr) return bad_argument(2);
    return guarded("dat_registry_remove_provider", [&] { return remove_provider(*info); });
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* counterpart) {
    if (counterpart == nullptr) return bad_argument(2);
    DAT_HANDLE found = is_object(handle) ? ia_number(handle) : ia_object(handle);
    if (found == nullptr) return bad_ia_handle;
    *counterpart = found;
    return DAT_SUCCESS;
}

const char* dapple_open_failure() { return failure_text(); }

void dapple_report_open_failure(const char* reason) {
    set_failure_text(reason != nullptr ? reason : "");
}

#pragma GCC visibility pop
