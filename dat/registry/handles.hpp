// Handles. A program holds an IA as a small number, so that a closed one is recognised; every
// other handle points to a provider's object, which starts with a pointer to the provider's table.
#pragma once

#include <dat2/dat_registry.h>

#include <cstdint>

namespace dapple::registry {

struct Provider;

// No object lies in the first page, so one comparison tells an object from null and from an IA
// number.
inline constexpr uintptr_t ia_number_limit = 4096;

inline bool is_object(DAT_HANDLE handle) noexcept {
    return reinterpret_cast<uintptr_t>(handle) >= ia_number_limit;
}

inline const DAT_PROVIDER& table_of(DAT_HANDLE object) noexcept {
    return *DAT_HANDLE_TO_PROVIDER(object);
}

// These take no lock, and give null for anything but an open IA. Each accepts either form of the
// handle, since some providers put their own pointer in events.
DAT_HANDLE ia_object(DAT_HANDLE handle) noexcept;
DAT_HANDLE ia_number(DAT_HANDLE handle) noexcept;

// Returns the provider's object, for calls that take a handle of any type.
inline DAT_HANDLE any_object(DAT_HANDLE handle) noexcept {
    return is_object(handle) ? handle : ia_object(handle);
}

// A number is reserved before its IA opens, so that nothing can fail afterwards. Returns the lowest
// free one, or null if there is none.
DAT_HANDLE reserve_ia_number() noexcept;
void publish_ia(DAT_HANDLE number, DAT_HANDLE object, Provider* provider) noexcept;
void release_ia_number(DAT_HANDLE number) noexcept;

// Returns the IA's provider to the first thread that closes it, and null to any other. If the close
// fails, call publish_ia() again.
Provider* claim_ia(DAT_HANDLE number) noexcept;

}  // namespace dapple::registry
