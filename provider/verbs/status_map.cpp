#include "provider/verbs/status_map.hpp"

#include <sys/resource.h>

#include <array>
#include <cerrno>
#include <string>

#include "dat/common/status.hpp"

namespace dapple::verbs {
namespace {

// Formats a size in the largest unit that divides it exactly.
std::string size_text(uint64_t bytes) {
    constexpr std::array units = {" bytes", " KiB", " MiB", " GiB"};
    size_t unit = 0;
    for (; unit + 1 < units.size() && bytes != 0 && bytes % 1024 == 0; ++unit) bytes /= 1024;
    return std::to_string(bytes) + units[unit];
}

}  // namespace

DAT_DTO_COMPLETION_STATUS to_dat(ibv_wc_status status) noexcept {
    switch (status) {
        case IBV_WC_SUCCESS: return DAT_DTO_SUCCESS;
        case IBV_WC_WR_FLUSH_ERR: return DAT_DTO_ERR_FLUSHED;
        case IBV_WC_LOC_LEN_ERR: return DAT_DTO_ERR_LOCAL_LENGTH;
        case IBV_WC_LOC_QP_OP_ERR: return DAT_DTO_ERR_LOCAL_EP;
        case IBV_WC_LOC_PROT_ERR:
        case IBV_WC_LOC_ACCESS_ERR:
        case IBV_WC_LOC_RDD_VIOL_ERR: return DAT_DTO_ERR_LOCAL_PROTECTION;
        case IBV_WC_BAD_RESP_ERR: return DAT_DTO_ERR_BAD_RESPONSE;
        case IBV_WC_REM_ACCESS_ERR: return DAT_DTO_ERR_REMOTE_ACCESS;
        case IBV_WC_REM_INV_REQ_ERR:
        case IBV_WC_REM_OP_ERR:
        case IBV_WC_REM_INV_RD_REQ_ERR:
        case IBV_WC_REM_ABORT_ERR: return DAT_DTO_ERR_REMOTE_RESPONDER;
        case IBV_WC_RNR_RETRY_EXC_ERR:
        case IBV_WC_RESP_TIMEOUT_ERR: return DAT_DTO_ERR_RECEIVER_NOT_READY;
        case IBV_WC_MW_BIND_ERR: return DAT_RMR_OPERATION_FAILED;
        default: return DAT_DTO_ERR_TRANSPORT;
    }
}

DAT_RETURN code_of_refusal(int problem) noexcept {
    // The manual promises a positive errno, and some drivers negate it.
    switch (problem < 0 ? -problem : problem) {
        case ENOMEM: return error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
        case EINVAL:
        case E2BIG: return error(DAT_INVALID_PARAMETER);
        case EOPNOTSUPP: return error(DAT_MODEL_NOT_SUPPORTED);
        default: return DAT_SUCCESS;
    }
}

void fail_to_create(const char* action, int problem, DAT_RETURN_SUBTYPE resource, uint64_t bytes) {
    const DAT_RETURN exhausted = error(DAT_INSUFFICIENT_RESOURCES, resource);
    // A memlock limit of zero gives EPERM.
    const bool shortage = problem == ENOMEM || problem == EAGAIN || problem == EPERM;
    if (rlimit limit{};
        shortage && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        const std::string asked = bytes != 0 ? ", " + size_text(bytes) + " asked" : "";
        fail(exhausted,
             "cannot %s (%s): memlock limit is %s%s, and all that this process has pinned counts "
             "against it; raise ulimit -l, in a batch job that of the daemon which starts it",
             action, errno_text(problem).c_str(), size_text(limit.rlim_cur).c_str(), asked.c_str());
    }
    if (problem == EIO || problem == ENODEV) {
        fail(error(DAT_INTERNAL_ERROR), "cannot %s: the device has failed or been removed", action);
    }
    if (problem == EOPNOTSUPP || problem == ENOSYS) {
        fail(error(DAT_MODEL_NOT_SUPPORTED), "cannot %s: the device does not support it", action);
    }
    fail(exhausted, "cannot %s: %s", action, errno_text(problem).c_str());
}

}  // namespace dapple::verbs
