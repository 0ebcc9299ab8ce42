// The IB extensions (dat_ib_extensions.h) and Dapple's own (dapple.h).
#pragma once

#include <cstdarg>

#include "provider/core/spi/extension.hpp"

namespace dapple::ib {

extern const Extension extension;

// Every operation but those of dto_calls.hpp.
DAT_RETURN operate(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);

}  // namespace dapple::ib
