// dat_strerror. The switches have no default, so the compiler reports a name that is missing.
#include "dat/common/status.hpp"

namespace {

#define NAME(value) \
    case value: return #value

const char* type_name(DAT_RETURN_TYPE type) {
    switch (type) {
        NAME(DAT_SUCCESS);
        NAME(DAT_ABORT);
        NAME(DAT_CONN_QUAL_IN_USE);
        NAME(DAT_INSUFFICIENT_RESOURCES);
        NAME(DAT_INTERNAL_ERROR);
        NAME(DAT_INVALID_HANDLE);
        NAME(DAT_INVALID_PARAMETER);
        NAME(DAT_INVALID_STATE);
        NAME(DAT_LENGTH_ERROR);
        NAME(DAT_MODEL_NOT_SUPPORTED);
        NAME(DAT_PROVIDER_NOT_FOUND);
        NAME(DAT_PRIVILEGES_VIOLATION);
        NAME(DAT_PROTECTION_VIOLATION);
        NAME(DAT_QUEUE_EMPTY);
        NAME(DAT_QUEUE_FULL);
        NAME(DAT_TIMEOUT_EXPIRED);
        NAME(DAT_PROVIDER_ALREADY_REGISTERED);
        NAME(DAT_PROVIDER_IN_USE);
        NAME(DAT_INVALID_ADDRESS);
        NAME(DAT_INTERRUPTED_CALL);
        NAME(DAT_CONN_QUAL_UNAVAILABLE);
        NAME(DAT_RESERVED_LMR);
        NAME(DAT_PORT_IN_USE);
        NAME(DAT_COMM_NOT_SUPPORTED);
        NAME(DAT_EXTENSION_BASE);
        NAME(DAT_NOT_IMPLEMENTED);
    }
    return nullptr;
}

const char* subtype_name(DAT_RETURN_SUBTYPE subtype) {
    switch (subtype) {
        case DAT_NO_SUBTYPE:
            return "";
            NAME(DAT_SUB_INTERRUPTED);
            NAME(DAT_RESOURCE_MEMORY);
            NAME(DAT_RESOURCE_DEVICE);
            NAME(DAT_RESOURCE_TEP);
            NAME(DAT_RESOURCE_TEVD);
            NAME(DAT_RESOURCE_PROTECTION_DOMAIN);
            NAME(DAT_RESOURCE_MEMORY_REGION);
            NAME(DAT_RESOURCE_ERROR_HANDLER);
            NAME(DAT_RESOURCE_CREDITS);
            NAME(DAT_RESOURCE_SRQ);
            NAME(DAT_INVALID_HANDLE_IA);
            NAME(DAT_INVALID_HANDLE_EP);
            NAME(DAT_INVALID_HANDLE_LMR);
            NAME(DAT_INVALID_HANDLE_RMR);
            NAME(DAT_INVALID_HANDLE_PZ);
            NAME(DAT_INVALID_HANDLE_PSP);
            NAME(DAT_INVALID_HANDLE_RSP);
            NAME(DAT_INVALID_HANDLE_CR);
            NAME(DAT_INVALID_HANDLE_CNO);
            NAME(DAT_INVALID_HANDLE_EVD_CR);
            NAME(DAT_INVALID_HANDLE_EVD_REQUEST);
            NAME(DAT_INVALID_HANDLE_EVD_RECV);
            NAME(DAT_INVALID_HANDLE_EVD_CONN);
            NAME(DAT_INVALID_HANDLE_EVD_ASYNC);
            NAME(DAT_INVALID_HANDLE_SRQ);
            NAME(DAT_INVALID_HANDLE_CSP);
            NAME(DAT_INVALID_HANDLE1);
            NAME(DAT_INVALID_HANDLE2);
            NAME(DAT_INVALID_HANDLE3);
            NAME(DAT_INVALID_HANDLE4);
            NAME(DAT_INVALID_HANDLE5);
            NAME(DAT_INVALID_HANDLE6);
            NAME(DAT_INVALID_HANDLE7);
            NAME(DAT_INVALID_HANDLE8);
            NAME(DAT_INVALID_HANDLE9);
            NAME(DAT_INVALID_HANDLE10);
            NAME(DAT_INVALID_ARG1);
            NAME(DAT_INVALID_ARG2);
            NAME(DAT_INVALID_ARG3);
            NAME(DAT_INVALID_ARG4);
            NAME(DAT_INVALID_ARG5);
            NAME(DAT_INVALID_ARG6);
            NAME(DAT_INVALID_ARG7);
            NAME(DAT_INVALID_ARG8);
            NAME(DAT_INVALID_ARG9);
            NAME(DAT_INVALID_ARG10);
            NAME(DAT_INVALID_STATE_EP_UNCONNECTED);
            NAME(DAT_INVALID_STATE_EP_ACTCONNPENDING);
            NAME(DAT_INVALID_STATE_EP_PASSCONNPENDING);
            NAME(DAT_INVALID_STATE_EP_TENTCONNPENDING);
            NAME(DAT_INVALID_STATE_EP_CONNECTED);
            NAME(DAT_INVALID_STATE_EP_DISCONNECTED);
            NAME(DAT_INVALID_STATE_EP_RESERVED);
            NAME(DAT_INVALID_STATE_EP_COMPLPENDING);
            NAME(DAT_INVALID_STATE_EP_DISCPENDING);
            NAME(DAT_INVALID_STATE_EP_PROVIDERCONTROL);
            NAME(DAT_INVALID_STATE_EP_NOTREADY);
            NAME(DAT_INVALID_STATE_EP_RECV_WATERMARK);
            NAME(DAT_INVALID_STATE_EP_PZ);
            NAME(DAT_INVALID_STATE_EP_EVD_REQUEST);
            NAME(DAT_INVALID_STATE_EP_EVD_RECV);
            NAME(DAT_INVALID_STATE_EP_EVD_CONNECT);
            NAME(DAT_INVALID_STATE_EP_UNCONFIGURED);
            NAME(DAT_INVALID_STATE_EP_UNCONFRESERVED);
            NAME(DAT_INVALID_STATE_EP_UNCONFPASSIVE);
            NAME(DAT_INVALID_STATE_EP_UNCONFTENTATIVE);
            NAME(DAT_INVALID_STATE_CNO_IN_USE);
            NAME(DAT_INVALID_STATE_CNO_DEAD);
            NAME(DAT_INVALID_STATE_EVD_OPEN);
            NAME(DAT_INVALID_STATE_EVD_ENABLED);
            NAME(DAT_INVALID_STATE_EVD_DISABLED);
            NAME(DAT_INVALID_STATE_EVD_WAITABLE);
            NAME(DAT_INVALID_STATE_EVD_UNWAITABLE);
            NAME(DAT_INVALID_STATE_EVD_IN_USE);
            NAME(DAT_INVALID_STATE_EVD_CONFIG_NOTIFY);
            NAME(DAT_INVALID_STATE_EVD_CONFIG_SOLICITED);
            NAME(DAT_INVALID_STATE_EVD_CONFIG_THRESHOLD);
            NAME(DAT_INVALID_STATE_EVD_WAITER);
            NAME(DAT_INVALID_STATE_EVD_ASYNC);
            NAME(DAT_INVALID_STATE_IA_IN_USE);
            NAME(DAT_INVALID_STATE_LMR_IN_USE);
            NAME(DAT_INVALID_STATE_LMR_FREE);
            NAME(DAT_INVALID_STATE_PZ_IN_USE);
            NAME(DAT_INVALID_STATE_PZ_FREE);
            NAME(DAT_INVALID_STATE_SRQ_OPERATIONAL);
            NAME(DAT_INVALID_STATE_SRQ_ERROR);
            NAME(DAT_INVALID_STATE_SRQ_IN_USE);
            NAME(DAT_INVALID_STATE_SRQ_SHUTDOWN);
            NAME(DAT_PRIVILEGES_READ);
            NAME(DAT_PRIVILEGES_WRITE);
            NAME(DAT_PRIVILEGES_RDMA_READ);
            NAME(DAT_PRIVILEGES_RDMA_WRITE);
            NAME(DAT_PROTECTION_READ);
            NAME(DAT_PROTECTION_WRITE);
            NAME(DAT_PROTECTION_RDMA_READ);
            NAME(DAT_PROTECTION_RDMA_WRITE);
            NAME(DAT_INVALID_ADDRESS_UNSUPPORTED);
            NAME(DAT_INVALID_ADDRESS_UNREACHABLE);
            NAME(DAT_INVALID_ADDRESS_MALFORMED);
            NAME(DAT_NAME_NOT_REGISTERED);
            NAME(DAT_MAJOR_NOT_FOUND);
            NAME(DAT_MINOR_NOT_FOUND);
            NAME(DAT_THREAD_SAFETY_NOT_FOUND);
    }
    return nullptr;
}

#undef NAME

}  // namespace

// Both strings are set even for an unknown code, since programs print them without checking.
[[gnu::visibility("default")]] DAT_RETURN dat_strerror(DAT_RETURN code, const char** type,
                                                       const char** subtype) {
    const char* const major = type_name(static_cast<DAT_RETURN_TYPE>(DAT_GET_TYPE(code)));
    const char* const minor = subtype_name(static_cast<DAT_RETURN_SUBTYPE>(DAT_GET_SUBTYPE(code)));
    if (type != nullptr) *type = major != nullptr ? major : "unknown error";
    if (subtype != nullptr) *subtype = minor != nullptr ? minor : "unknown minor error";
    return dapple::bare(major != nullptr && minor != nullptr ? DAT_SUCCESS : DAT_INVALID_PARAMETER);
}
