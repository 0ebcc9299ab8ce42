// Fills in the event for the completion of an extended operation.
#pragma once

#include "provider/core/spi/cookie.hpp"

namespace dapple::ib {

void describe_completion(const Cookie& cookie, DAT_EVENT& event) noexcept;

}  // namespace dapple::ib
