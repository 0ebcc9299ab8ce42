// Checks the status of a failed request where Soft-RoCE departs from the InfiniBand specification.
#pragma once

#include "tests/support/adapter.hpp"

namespace dapple::test {

// The status must be `specified`. On Soft-RoCE it may be `on_soft_roce` instead.
inline void check_status(const Adapter& adapter, DAT_DTO_COMPLETION_STATUS status,
                         DAT_DTO_COMPLETION_STATUS specified,
                         DAT_DTO_COMPLETION_STATUS on_soft_roce, Where where = {}) {
    if (adapter.is_soft_roce() && status == on_soft_roce) return;
    check_equal(specified, status, "the status", where);
}

}  // namespace dapple::test
