// Links over shared memory, between processes of one user in one network namespace.
#pragma once

#include "provider/soft/link.hpp"

namespace dapple::soft::shm {

std::unique_ptr<LinkKind> make_shm_kind();

}  // namespace dapple::soft::shm
