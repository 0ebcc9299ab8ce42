// Links over TCP that speak standard iWARP.
#pragma once

#include "provider/soft/carrier.hpp"

namespace dapple::soft::iwarp {

std::unique_ptr<Carrier> make_carrier(const CarrierContext& context);

}  // namespace dapple::soft::iwarp
