// The IB extensions (dat_ib_extensions.h) and Dapple's own (dapple.h).
#pragma once

#include "provider/core/extension.hpp"

namespace dapple::ib {

extern const Extension extension;

}  // namespace dapple::ib
