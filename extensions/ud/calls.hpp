// Unreliable datagrams: the calls of dat_ib_extensions.h, and the service behind their endpoints.
#pragma once

#include "provider/core/spi/extension.hpp"

namespace dapple::ib::ud {

DAT_RETURN post_send(DAT_HANDLE handle, va_list arguments) noexcept;
DAT_RETURN free_context(DAT_HANDLE handle, va_list arguments);
DAT_RETURN free_address(DAT_HANDLE handle, va_list arguments);

std::unique_ptr<Service> open_service(Ia& ia);

}  // namespace dapple::ib::ud
