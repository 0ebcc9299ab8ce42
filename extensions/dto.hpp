// Immediate data and atomics: their posts, and the extension path from completion to event.
#pragma once

#include <cstdarg>

#include "provider/core/cookie.hpp"

namespace dapple::ib {

DAT_RETURN post_fetch_add(DAT_HANDLE handle, va_list arguments) noexcept;
DAT_RETURN post_compare_swap(DAT_HANDLE handle, va_list arguments) noexcept;
DAT_RETURN post_write_immediate(DAT_HANDLE handle, va_list arguments) noexcept;

void describe_completion(const Cookie& cookie, DAT_EVENT& event) noexcept;

}  // namespace dapple::ib
