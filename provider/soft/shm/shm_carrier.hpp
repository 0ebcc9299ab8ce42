// Links over shared memory, between processes of one user in one network namespace.
#pragma once

#include "provider/soft/carrier.hpp"

namespace dapple::soft::shm {

std::unique_ptr<Carrier> make_carrier(const CarrierContext& context);

}  // namespace dapple::soft::shm
