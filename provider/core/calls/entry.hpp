// The wrappers that check the handle, lock and catch failures for each DAT control call, and the
// functions that install the calls in a provider's table.
#pragma once

#include <mutex>

#include "dat/common/log.hpp"
#include "dat/common/uncancellable.hpp"
#include "provider/core/ia.hpp"

namespace dapple {

using ControlLock = std::unique_lock<Reactor>;

// Runs body(object) with no lock, and turns a Failure into its code.
template <typename T, typename Body>
DAT_RETURN unlocked_call(const char* call, DAT_HANDLE handle, Body&& body) {
    log::trace(log::Topic::api, "%s(%p)", call, handle);
    T* const object = is_pointer(handle) ? called_as<T>(handle) : nullptr;
    if (object == nullptr) return invalid_handle<T>();
    return guarded(call, [&] { return body(*object); });
}

// Runs body(object) as unlocked_call() does, but under the control lock and a Claim.
template <typename T, typename Body>
DAT_RETURN control_call(const char* call, DAT_HANDLE handle, Body&& body) {
    return unlocked_call<T>(call, handle, [&](T& object) {
        const ControlLock control(object.ia().reactor);
        const Claim claim(object.ia(), T::calls_claim ? &object : nullptr);
        return body(object);
    });
}

// A query fills in everything whatever its mask, since programs pass the wrong constants.
template <typename T, typename Parameters>
DAT_RETURN query_call(const char* call, DAT_HANDLE handle, Parameters* out) {
    return control_call<T>(call, handle, [&](T& object) {
        require(out != nullptr, bad_argument(3));
        *out = object.parameters();
    });
}

// Checks the size and pointer that are arguments `position` and `position + 1`.
Bytes private_data_argument(DAT_COUNT size, const void* data, uint32_t limit, int position);

// dapple_connect_any, with its arguments after the handle.
DAT_RETURN connect_any(DAT_EP_HANDLE handle, va_list arguments);

void install_ia_calls(DAT_PROVIDER& table) noexcept;
void install_pz_calls(DAT_PROVIDER& table) noexcept;
void install_lmr_calls(DAT_PROVIDER& table) noexcept;
void install_rmr_calls(DAT_PROVIDER& table) noexcept;
void install_evd_calls(DAT_PROVIDER& table) noexcept;
void install_cno_calls(DAT_PROVIDER& table) noexcept;
void install_srq_calls(DAT_PROVIDER& table) noexcept;
void install_ep_calls(DAT_PROVIDER& table) noexcept;
void install_connection_calls(DAT_PROVIDER& table) noexcept;
void install_post_calls(DAT_PROVIDER& table) noexcept;
void install_service_point_calls(DAT_PROVIDER& table) noexcept;
void install_cr_calls(DAT_PROVIDER& table) noexcept;
// Wraps the data-path calls of a finished table, if the program is built with ThreadSanitizer.
void annotate_data_calls(DAT_PROVIDER& table) noexcept;

}  // namespace dapple
