// The IB extensions (dat_ib_extensions.h) and Dapple's own (dapple.h).
#pragma once

#include <cstdarg>

#include "provider/core/spi/extension.hpp"

namespace dapple::ib {

extern const Extension extension;

// Handles every operation that DtoCalls (dto/calls.hpp) does not.
DAT_RETURN operate(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);

}  // namespace dapple::ib
