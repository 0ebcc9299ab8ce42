// Decodes dat_extension_op and dispatches each operation.
#include "extensions/ib.hpp"

#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>

#include "extensions/counters/calls.hpp"
#include "extensions/dto/events.hpp"
#include "extensions/inspect/inspector.hpp"
#include "extensions/ud/calls.hpp"
#include "provider/core/calls/entry.hpp"

namespace dapple::ib {
namespace {

// The registry passes the IA's name in place of a handle.
DAT_RETURN open_query(DAT_HANDLE name, va_list arguments) {
    auto* const out = va_arg(arguments, DAT_IA_HANDLE*);
    const auto adapter_mask = va_arg(arguments, DAT_IA_ATTR_MASK);
    auto* const adapter = va_arg(arguments, DAT_IA_ATTR*);
    const auto provider_mask = va_arg(arguments, DAT_PROVIDER_ATTR_MASK);
    auto* const provider = va_arg(arguments, DAT_PROVIDER_ATTR*);
    if (out == nullptr) return bad_argument(2);
    if (adapter == nullptr && provider == nullptr) return bad_argument(5);

    DAT_PROVIDER calls{};
    install_ia_calls(calls);
    DAT_EVD_HANDLE async_evd = nullptr;
    DAT_IA_HANDLE ia = nullptr;
    if (const DAT_RETURN failed =
            calls.ia_open_func(static_cast<char*>(name), 1, &async_evd, &ia)) {
        return failed;
    }
    if (const DAT_RETURN failed =
            calls.ia_query_func(ia, nullptr, adapter != nullptr ? adapter_mask : 0, adapter,
                                provider != nullptr ? provider_mask : 0, provider)) {
        calls.ia_close_func(ia, DAT_CLOSE_ABRUPT_FLAG);
        return failed;
    }
    *out = ia;
    return DAT_SUCCESS;
}

DAT_RETURN close_query(DAT_HANDLE handle) {
    return unlocked_call<Ia>("dat_ib_close_query", handle,
                             [](Ia& ia) { ia.close(DAT_CLOSE_ABRUPT_FLAG); });
}

DAT_RETURN allocate(DAT_HANDLE handle, va_list arguments) {
    const auto size = va_arg(arguments, DAT_VLEN);
    auto* const out = va_arg(arguments, void**);
    return control_call<Ia>("dapple_allocate", handle, [&](Ia& ia) {
        require(out != nullptr, bad_argument(3));
        *out = ia.allocations.allocate(ia.transport(), size);
    });
}

DAT_RETURN release(DAT_HANDLE handle, va_list arguments) {
    const auto* const memory = static_cast<std::byte*>(va_arg(arguments, void*));
    return control_call<Ia>("dapple_release", handle,
                            [&](Ia& ia) { ia.allocations.release(memory); });
}

DAT_RETURN abandon_memory(DAT_HANDLE handle, va_list arguments) {
    const auto* const memory = static_cast<std::byte*>(va_arg(arguments, void*));
    return control_call<Ia>("dapple_abandon_memory", handle,
                            [&](Ia& ia) { ia.allocations.abandon(memory); });
}

void advertise(const Capabilities& can, DAT_IA_ATTR& adapter, NamedValues& named) {
    // Programs take extension_supported to mean that writes with immediate data work.
    adapter.extension_supported = can.immediate_data ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE;
    adapter.extension_version = DAT_IB_EXTENSION_VERSION;
    const auto state = [&](const char* name, bool value) {
        named.emplace_back(name, value ? "TRUE" : "FALSE");
    };
    state("DAT_EXTENSION_INTERFACE", can.immediate_data);
    state(DAT_IB_ATTR_FETCH_AND_ADD, can.atomics);
    state(DAT_IB_ATTR_CMP_AND_SWAP, can.atomics);
    state(DAT_IB_ATTR_IMMED_DATA, can.immediate_data);
    state(DAT_IB_ATTR_UD, can.datagrams);
    state(DAT_IB_ATTR_COUNTERS, true);
}

}  // namespace

DAT_RETURN operate(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
    switch (operation) {
        case DAT_IB_UD_SEND_OP: return ud::post_send(handle, arguments);
        case DAT_IB_UD_CM_FREE_OP: return ud::free_context(handle, arguments);
        case DAT_IB_UD_AH_FREE_OP: return ud::free_address(handle, arguments);
        case DAT_IB_QUERY_COUNTERS_OP: return query_counters(handle, arguments);
        case DAT_IB_PRINT_COUNTERS_OP: return print_counters(handle, arguments);
        case DAT_IB_START_COUNTERS_OP: return start_counters(handle, arguments);
        case DAT_IB_STOP_COUNTERS_OP: return stop_counters(handle, arguments);
        case DAPPLE_OP_COUNTER_BY_NAME: return counter_by_name(handle, arguments);
        case DAPPLE_OP_COUNTER_AT: return counter_at(handle, arguments);
        case DAT_IB_OPEN_QUERY_OP: return open_query(handle, arguments);
        case DAT_IB_CLOSE_QUERY_OP: return close_query(handle);
        case DAPPLE_OP_ALLOCATE: return allocate(handle, arguments);
        case DAPPLE_OP_RELEASE: return release(handle, arguments);
        case DAPPLE_OP_ABANDON: return abandon(handle);
        case DAPPLE_OP_ABANDON_MEMORY: return abandon_memory(handle, arguments);
        case DAPPLE_OP_CONNECT_ANY: return connect_any(handle, arguments);
        default: return bare(DAT_NOT_IMPLEMENTED);
    }
}

const Extension extension = {
    .describe = describe_completion,
    .advertise = advertise,
    .open_service = ud::open_service,
    .open_inspector = inspect::open_inspector,
    .closing = log_counters_at_close,
    .privileges = DAT_IB_MEM_PRIV_REMOTE_ATOMIC,
};

}  // namespace dapple::ib
