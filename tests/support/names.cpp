// DAT's codes and events by name, and checks on what a call returns.
#include "tests/support/names.hpp"

#include <cstring>

#define NAMED(enumerator) \
    case enumerator: return print(out, #enumerator)

namespace dapple::test {
namespace {

void print_event_number(Text& out, unsigned number) {
    switch (number) {
        NAMED(DAT_DTO_COMPLETION_EVENT);
        NAMED(DAT_RMR_BIND_COMPLETION_EVENT);
        NAMED(DAT_CONNECTION_REQUEST_EVENT);
        NAMED(DAT_SOFTWARE_EVENT);
        NAMED(DAT_IB_DTO_EVENT);
        NAMED(DAT_CONNECTION_EVENT_ESTABLISHED);
        NAMED(DAT_CONNECTION_EVENT_PEER_REJECTED);
        NAMED(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
        NAMED(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
        NAMED(DAT_CONNECTION_EVENT_DISCONNECTED);
        NAMED(DAT_CONNECTION_EVENT_BROKEN);
        NAMED(DAT_CONNECTION_EVENT_TIMED_OUT);
        NAMED(DAT_CONNECTION_EVENT_UNREACHABLE);
        NAMED(DAT_ASYNC_ERROR_EVD_OVERFLOW);
        NAMED(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
        NAMED(DAT_ASYNC_ERROR_EP_BROKEN);
        NAMED(DAT_ASYNC_ERROR_TIMED_OUT);
        NAMED(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
        NAMED(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
        NAMED(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
        NAMED(DAT_IB_UD_CONNECTION_REJECT_EVENT);
        NAMED(DAT_IB_UD_CONNECTION_ERROR_EVENT);
        default: print(out, text("event number ", number));
    }
}

void print_operation(Text& out, unsigned operation) {
    switch (operation) {
        NAMED(DAT_DTO_SEND);
        NAMED(DAT_DTO_RDMA_WRITE);
        NAMED(DAT_DTO_RDMA_READ);
        NAMED(DAT_DTO_RECEIVE);
        NAMED(DAT_DTO_RECEIVE_WITH_INVALIDATE);
        NAMED(DAT_DTO_BIND_MW);
        NAMED(DAT_IB_DTO_RDMA_WRITE_IMMED);
        NAMED(DAT_IB_DTO_RECV_IMMED);
        NAMED(DAT_IB_DTO_FETCH_ADD);
        NAMED(DAT_IB_DTO_CMP_SWAP);
        NAMED(DAT_IB_DTO_RECV_MSG_IMMED);
        NAMED(DAT_IB_DTO_SEND_UD);
        NAMED(DAT_IB_DTO_RECV_UD);
        default: print(out, text("operation ", operation));
    }
}

}  // namespace

void print(Text& out, Code code) {
    const char* type = "";
    const char* subtype = "";
    if (dat_strerror(code.value, &type, &subtype) != DAT_SUCCESS) {
        return print(out, text("return code ", code.value));
    }
    const bool bare = code.value != DAT_SUCCESS && (code.value & DAT_CLASS_ERROR) == 0;
    print(out, text(bare ? "bare " : "", type, *subtype != '\0' ? "/" : "", subtype));
}

void print(Text& out, DAT_EVENT_NUMBER number) { print_event_number(out, number); }
void print(Text& out, DAT_IB_EVENT_NUMBER number) { print_event_number(out, number); }
void print(Text& out, DAT_DTOS operation) { print_operation(out, operation); }
void print(Text& out, DAT_IB_DTOS operation) { print_operation(out, operation); }

void print(Text& out, DAT_DTO_COMPLETION_STATUS status) {
    switch (status) {
        NAMED(DAT_DTO_SUCCESS);
        NAMED(DAT_DTO_ERR_FLUSHED);
        NAMED(DAT_DTO_ERR_LOCAL_LENGTH);
        NAMED(DAT_DTO_ERR_LOCAL_EP);
        NAMED(DAT_DTO_ERR_LOCAL_PROTECTION);
        NAMED(DAT_DTO_ERR_BAD_RESPONSE);
        NAMED(DAT_DTO_ERR_REMOTE_ACCESS);
        NAMED(DAT_DTO_ERR_REMOTE_RESPONDER);
        NAMED(DAT_DTO_ERR_TRANSPORT);
        NAMED(DAT_DTO_ERR_RECEIVER_NOT_READY);
        NAMED(DAT_DTO_ERR_PARTIAL_PACKET);
        NAMED(DAT_DTO_ERR_LOCAL_MM_ERROR);
        NAMED(DAT_RMR_OPERATION_FAILED);
        default: print(out, text("status ", static_cast<int>(status)));
    }
}

void print(Text& out, DAT_EP_STATE state) {
    switch (state) {
        NAMED(DAT_EP_STATE_UNCONNECTED);
        NAMED(DAT_EP_STATE_RESERVED);
        NAMED(DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
        NAMED(DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
        NAMED(DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
        NAMED(DAT_EP_STATE_CONNECTED);
        NAMED(DAT_EP_STATE_DISCONNECT_PENDING);
        NAMED(DAT_EP_STATE_DISCONNECTED);
        NAMED(DAT_EP_STATE_COMPLETION_PENDING);
        default: print(out, text("state ", static_cast<int>(state)));
    }
}

void print(Text& out, const DAT_EVENT& event) {
    print(out, event.event_number);
    const unsigned number = event.event_number;
    if (number != DAT_DTO_COMPLETION_EVENT && number != DAT_IB_DTO_EVENT) return;
    const auto data = dto(event);
    print(out, text(" {", data.operation, ", ", data.status, ", cookie ", data.user_cookie.as_64,
                    ", length ", data.transfered_length, "}"));
}

void check_returns(DAT_RETURN_TYPE expected, DAT_RETURN actual, const char* call, Where where) {
    if (DAT_GET_TYPE(actual) == static_cast<DAT_RETURN>(expected)) return;
    const Code wanted{expected == DAT_SUCCESS ? 0U : DAT_CLASS_ERROR | expected};
    fail(text(call, " returned ", Code{actual}, ", expected ", wanted), where);
}

DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT& event) {
    DAT_IB_EXTENSION_EVENT_DATA data;
    std::memcpy(&data, event.event_extension_data, sizeof data);
    return data;
}

}  // namespace dapple::test

#undef NAMED
