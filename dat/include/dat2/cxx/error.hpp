// Return codes, completion statuses and unwanted events as std::error_code.
#pragma once

#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <string>
#include <system_error>

namespace dat {

// The type of a return code. `code == dat::errc::invalid_state` holds whatever its subtype.
enum class errc {
    aborted = DAT_ABORT,
    conn_qual_in_use = DAT_CONN_QUAL_IN_USE,
    conn_qual_unavailable = DAT_CONN_QUAL_UNAVAILABLE,
    insufficient_resources = DAT_INSUFFICIENT_RESOURCES,
    internal_error = DAT_INTERNAL_ERROR,
    interrupted_call = DAT_INTERRUPTED_CALL,
    invalid_address = DAT_INVALID_ADDRESS,
    invalid_handle = DAT_INVALID_HANDLE,
    invalid_parameter = DAT_INVALID_PARAMETER,
    invalid_state = DAT_INVALID_STATE,
    length_error = DAT_LENGTH_ERROR,
    model_not_supported = DAT_MODEL_NOT_SUPPORTED,
    not_implemented = DAT_NOT_IMPLEMENTED,
    privileges_violation = DAT_PRIVILEGES_VIOLATION,
    protection_violation = DAT_PROTECTION_VIOLATION,
    provider_not_found = DAT_PROVIDER_NOT_FOUND,
    queue_empty = DAT_QUEUE_EMPTY,
    queue_full = DAT_QUEUE_FULL,
    timeout_expired = DAT_TIMEOUT_EXPIRED,
};

namespace detail {

constexpr DAT_RETURN type_of(DAT_RETURN code) noexcept { return DAT_GET_TYPE(code); }

struct ReturnCategory final : std::error_category {
    const char* name() const noexcept override { return "dat"; }
    std::string message(int value) const override {
        const char* type = "";
        const char* subtype = "";
        if (dat_strerror(static_cast<DAT_RETURN>(value), &type, &subtype) != DAT_SUCCESS) {
            return "unknown return code " + std::to_string(static_cast<DAT_RETURN>(value));
        }
        return *subtype != '\0' ? std::string(type) + " (" + subtype + ")" : type;
    }
    std::error_condition default_error_condition(int value) const noexcept override {
        return {static_cast<int>(type_of(static_cast<DAT_RETURN>(value))), *this};
    }
};

struct CompletionCategory final : std::error_category {
    const char* name() const noexcept override { return "dat completion"; }
    std::string message(int value) const override {
        switch (value) {
            case DAT_DTO_SUCCESS: return "success";
            case DAT_DTO_ERR_FLUSHED: return "flushed, because the connection ended";
            case DAT_DTO_ERR_LOCAL_LENGTH: return "the message is longer than the buffer";
            case DAT_DTO_ERR_LOCAL_EP: return "the local endpoint failed";
            case DAT_DTO_ERR_LOCAL_PROTECTION: return "a local segment is outside its region";
            case DAT_DTO_ERR_BAD_RESPONSE: return "the peer's response was malformed";
            case DAT_DTO_ERR_REMOTE_ACCESS: return "the peer refused access to its memory";
            case DAT_DTO_ERR_REMOTE_RESPONDER: return "the peer could not execute the request";
            case DAT_DTO_ERR_TRANSPORT: return "the transport failed";
            case DAT_DTO_ERR_RECEIVER_NOT_READY: return "the peer had no receive posted";
            case DAT_DTO_ERR_PARTIAL_PACKET: return "a packet was incomplete";
            case DAT_RMR_OPERATION_FAILED: return "the memory window operation failed";
            case DAT_DTO_ERR_LOCAL_MM_ERROR: return "local memory management failed";
            default: return "unknown completion status " + std::to_string(value);
        }
    }
};

struct EventCategory final : std::error_category {
    const char* name() const noexcept override { return "dat event"; }
    std::string message(int value) const override {
        switch (value) {
            case DAT_DTO_COMPLETION_EVENT: return "a transfer completed";
            case DAT_IB_DTO_EVENT: return "an extension's transfer completed";
            case DAT_RMR_BIND_COMPLETION_EVENT: return "a bind completed";
            case DAT_CONNECTION_REQUEST_EVENT: return "a peer asked to connect";
            case DAT_CONNECTION_EVENT_ESTABLISHED: return "the connection was established";
            case DAT_IB_UD_CONNECTION_REJECT_EVENT:
            case DAT_CONNECTION_EVENT_PEER_REJECTED: return "the peer rejected the connection";
            case DAT_CONNECTION_EVENT_NON_PEER_REJECTED: return "the connection was refused";
            case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR: return "the accept did not complete";
            case DAT_CONNECTION_EVENT_DISCONNECTED: return "the connection was closed";
            case DAT_CONNECTION_EVENT_BROKEN: return "the connection broke";
            case DAT_CONNECTION_EVENT_TIMED_OUT: return "the connection attempt timed out";
            case DAT_CONNECTION_EVENT_UNREACHABLE: return "the peer is unreachable";
            case DAT_IB_UD_CONNECTION_REQUEST_EVENT: return "a peer asked for a datagram address";
            case DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED: return "a datagram address was resolved";
            case DAT_IB_UD_CONNECTION_ERROR_EVENT: return "a datagram address was not resolved";
            case DAT_SOFTWARE_EVENT: return "a software event arrived";
            default: return "event number " + std::to_string(value);
        }
    }
};

}  // namespace detail

// Categories compare by address, so each is one object across a program's shared libraries.
[[gnu::visibility("default")]] inline const std::error_category& return_category() noexcept {
    static const detail::ReturnCategory category;
    return category;
}
[[gnu::visibility("default")]] inline const std::error_category& completion_category() noexcept {
    static const detail::CompletionCategory category;
    return category;
}
[[gnu::visibility("default")]] inline const std::error_category& event_category() noexcept {
    static const detail::EventCategory category;
    return category;
}

inline std::error_code return_error(DAT_RETURN code) noexcept {
    return {static_cast<int>(code), return_category()};
}
inline std::error_code completion_error(DAT_DTO_COMPLETION_STATUS status) noexcept {
    return {status, completion_category()};
}
inline std::error_code event_error(int event_number) noexcept {
    return {event_number, event_category()};
}
inline std::error_condition make_error_condition(errc type) noexcept {
    return {static_cast<int>(type), return_category()};
}

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(DAT_RETURN code, const char* call) {
    throw std::system_error(return_error(code), call);
}

}  // namespace detail

// Throws unless a C call succeeded: dat::check(dat_ep_reset(ep.get()), "dat_ep_reset").
inline void check(DAT_RETURN code, const char* call) {
    if (code != DAT_SUCCESS) detail::raise(code, call);
}

}  // namespace dat

template <>
struct std::is_error_condition_enum<dat::errc> : std::true_type {};
