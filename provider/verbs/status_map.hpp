// Translates verbs statuses and errors into DAT's.
#pragma once

#include <dat2/udat.h>
#include <infiniband/verbs.h>

#include <cstdint>

namespace dapple::verbs {

DAT_DTO_COMPLETION_STATUS to_dat(ibv_wc_status status) noexcept;

// Returns the DAT code for a work request that the driver refused with the errno `problem`.
// DAT_SUCCESS means that the connection has failed, and that the request is to be flushed.
DAT_RETURN code_of_refusal(int problem) noexcept;

// Throws the Failure for `problem`, an errno from creating an object that pins `bytes` of memory
// (zero if only the driver knows how much). The message names the memlock limit where that may be
// the cause.
[[noreturn, gnu::cold]] void fail_to_create(const char* action, int problem,
                                            DAT_RETURN_SUBTYPE resource, uint64_t bytes = 0);

}  // namespace dapple::verbs
