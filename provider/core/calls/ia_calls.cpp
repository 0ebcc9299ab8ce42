// The calls on an IA, and those that take any handle.
#include "dat/common/settings.hpp"
#include "provider/core/calls/entry.hpp"
#include "provider/core/calls/registrations.hpp"

namespace dapple {
namespace {

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE* async_evd,
                   DAT_IA_HANDLE* out) {
    return guarded("dat_ia_open", [&]() -> DAT_RETURN {
        require(name != nullptr, bad_argument(1));
        require(async_evd != nullptr, bad_argument(3));
        require(out != nullptr, bad_argument(4));
        log::configure(settings::dbg_type, settings::dbg_dest, log::Repeats::fold);
        try {
            *out = Ia::open(*find_registration(name), async_length, *async_evd).handle();
            return DAT_SUCCESS;
        } catch (const Failure& failure) {
            if (*failure.what() == '\0') throw;
            if (!tell_registry(failure.what()))
                fail(failure.code(), "%s: %s", name, failure.what());
            return failure.code();
        }
    });
}

// Takes no lock, so that it works in a forked child, where the registry queries an IA before
// closing it.
DAT_RETURN ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask,
                    DAT_IA_ATTR* adapter, DAT_PROVIDER_ATTR_MASK provider_mask,
                    DAT_PROVIDER_ATTR* provider) {
    return unlocked_call<Ia>("dat_ia_query", handle, [&](Ia& ia) {
        require((adapter_mask & ~DAT_IA_FIELD_ALL) == 0, bad_argument(3));
        require(adapter_mask == 0 || adapter != nullptr, bad_argument(4));
        require((provider_mask & ~DAT_PROVIDER_FIELD_ALL) == 0, bad_argument(5));
        require(provider_mask == 0 || provider != nullptr, bad_argument(6));
        ia.query(async_evd, adapter_mask != 0 ? adapter : nullptr,
                 provider_mask != 0 ? provider : nullptr);
    });
}

DAT_RETURN ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
    return unlocked_call<Ia>("dat_ia_close", handle, [&](Ia& ia) { ia.close(flags); });
}

// No IA takes over another's connections.
DAT_RETURN ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR other, DAT_BOOLEAN* related) {
    return unlocked_call<Ia>("dat_registry_providers_related", handle, [&](Ia&) {
        require(other != nullptr, bad_argument(2));
        require(related != nullptr, bad_argument(3));
        *related = DAT_FALSE;
    });
}

DAT_RETURN set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
    static_cast<Handle*>(handle)->consumer_context = context.as_64;
    return DAT_SUCCESS;
}

DAT_RETURN get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
    if (context == nullptr) return bad_argument(2);
    context->as_64 = static_cast<Handle*>(handle)->consumer_context;
    return DAT_SUCCESS;
}

DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
    if (type == nullptr) return bad_argument(2);
    *type = static_cast<Handle*>(handle)->type;
    return DAT_SUCCESS;
}

}  // namespace

Bytes private_data_argument(DAT_COUNT size, const void* data, uint32_t limit, int position) {
    require(size >= 0, bad_argument(position));
    if (static_cast<uint32_t>(size) > limit) {
        fail(bad_argument(position), "%d bytes of private data given; the limit is %u", size,
             limit);
    }
    require(size == 0 || data != nullptr, bad_argument(position + 1));
    return {static_cast<const std::byte*>(data), static_cast<size_t>(size)};
}

void install_ia_calls(DAT_PROVIDER& table) noexcept {
    table.ia_open_func = ia_open;
    table.ia_query_func = ia_query;
    table.ia_close_func = ia_close;
    table.ia_ha_related_func = ia_ha_related;
    table.set_consumer_context_func = set_consumer_context;
    table.get_consumer_context_func = get_consumer_context;
    table.get_handle_type_func = get_handle_type;
}

}  // namespace dapple
