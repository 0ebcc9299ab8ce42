// Links that run their own reliable protocol over datagrams, on one or more rails.
#pragma once

#include "provider/soft/carrier.hpp"

namespace dapple::soft::flow {

std::unique_ptr<Carrier> make_carrier(const CarrierContext& context);

}  // namespace dapple::soft::flow
