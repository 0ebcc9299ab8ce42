// Events as a variant, with a type for each extension's completion.
#pragma once

#include <dat2/cxx/adapter.hpp>

#include <cstdint>
#include <variant>

namespace dat {

// What every transfer reports. Unless `status` is success, only `ep` and `cookie` mean anything.
struct Transfer {
    DAT_EP_HANDLE ep;
    std::uint64_t cookie;
    DAT_DTO_COMPLETION_STATUS status;
    std::uint32_t length;

    std::error_code error() const noexcept { return completion_error(status); }
};

// A plain send, receive, RDMA write or RDMA read.
struct Completed : Transfer {
    DAT_DTOS operation;
    // With DAT_DTO_RECEIVE_WITH_INVALIDATE, the key of the window that the Send has unbound.
    DAT_RMR_CONTEXT invalidated = 0;
};
struct WriteImmediateCompleted : Transfer {};
struct FetchAddCompleted : Transfer {};
struct CompareSwapCompleted : Transfer {};
struct DatagramSent : Transfer {};

// The peer wrote `length` bytes with immediate data. This consumed a receive and left its buffer
// untouched.
struct WriteImmediateReceived : Transfer {
    std::uint32_t immediate;
};
struct SendImmediateReceived : Transfer {
    std::uint32_t immediate;
};
// The payload follows `header_size` bytes in the buffer, and `length` counts both.
struct DatagramReceived : Transfer {
    static constexpr std::size_t header_size = 40;
};

struct BindCompleted {
    DAT_RMR_HANDLE rmr;
    std::uint64_t cookie;
    DAT_DTO_COMPLETION_STATUS status;

    std::error_code error() const noexcept { return completion_error(status); }
};

// Answer each request once, with Ep::accept or reject(). Its private data is valid until then.
struct ConnectionRequest {
    DAT_CR_HANDLE cr;
    DAT_CONN_QUAL qualifier;
    bool datagram;

    DAT_CR_PARAM parameters() const {
        DAT_CR_PARAM result{};
        check(dat_cr_query(cr, DAT_CR_FIELD_ALL, &result), "dat_cr_query");
        return result;
    }
    Address peer() const { return Address(*parameters().remote_ia_address_ptr); }
    PrivateData private_data() const {
        const DAT_CR_PARAM all = parameters();
        return {all.private_data, all.private_data_size};
    }
    void reject(PrivateData data = {}) const {
        check(dat_cr_reject(cr, data.count(), data.pointer()), "dat_cr_reject");
    }
};

struct Established {
    DAT_EP_HANDLE ep;
    PrivateData private_data;
};
struct Disconnected {
    DAT_EP_HANDLE ep;
};
// A connection that was rejected, timed out or broke, or a datagram address that did not resolve.
struct ConnectionFailed {
    DAT_EP_HANDLE ep;
    int event_number;
    PrivateData private_data;

    std::error_code error() const noexcept { return event_error(event_number); }
};

// A datagram endpoint's connect, or its accept (`passive`), gave the peer's address.
// Free `address` and `context` with Ep::free_address and Ep::free_context.
struct AddressResolved {
    DAT_EP_HANDLE ep;
    PrivateData private_data;
    DAT_IB_ADDR_HANDLE address;
    DAT_CONTEXT context;
    bool passive;
};

struct AsyncEvent {
    int event_number;
    DAT_HANDLE handle;
    DAT_COUNT reason;
};
struct SoftwareEvent {
    void* pointer;
};
// An event that this header has no type for. The raw calls give its data.
struct OtherEvent {
    int event_number;
};

using Event =
    std::variant<Completed, WriteImmediateCompleted, FetchAddCompleted, CompareSwapCompleted,
                 DatagramSent, WriteImmediateReceived, SendImmediateReceived, DatagramReceived,
                 BindCompleted, ConnectionRequest, Established, Disconnected, ConnectionFailed,
                 AddressResolved, AsyncEvent, SoftwareEvent, OtherEvent>;

// For std::visit(dat::Overloaded{[](const dat::Completed&) {...}, [](const auto&) {}}, event).
template <typename... Handlers>
struct Overloaded : Handlers... {
    using Handlers::operator()...;
};
template <typename... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

namespace detail {

inline DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& raw) noexcept {
    DAT_IB_EXTENSION_EVENT_DATA extension;
    std::memcpy(&extension, raw.event_extension_data, sizeof extension);
    return extension;
}

inline Event decode_transfer(const DAT_EVENT& raw) noexcept {
    const auto& data = raw.event_data.dto_completion_event_data;
    const Transfer transfer{data.ep_handle, data.user_cookie.as_64, data.status,
                            data.transfered_length};
    if (raw.event_number == DAT_DTO_COMPLETION_EVENT) {
        const bool invalidates = data.operation == DAT_DTO_RECEIVE_WITH_INVALIDATE;
        return Completed{transfer, data.operation, invalidates ? data.rmr_context : 0};
    }

    const DAT_IB_EXTENSION_EVENT_DATA extension = extension_of(raw);
    const std::uint32_t immediate = extension.val.immed.data;
    switch (extension.type) {
        case DAT_IB_FETCH_AND_ADD: return FetchAddCompleted{transfer};
        case DAT_IB_CMP_AND_SWAP: return CompareSwapCompleted{transfer};
        case DAT_IB_RDMA_WRITE_IMMED: return WriteImmediateCompleted{transfer};
        case DAT_IB_RDMA_WRITE_IMMED_DATA: return WriteImmediateReceived{transfer, immediate};
        case DAT_IB_RECV_IMMED_DATA: return SendImmediateReceived{transfer, immediate};
        case DAT_IB_UD_SEND: return DatagramSent{transfer};
        case DAT_IB_UD_RECV: return DatagramReceived{transfer};
        default: return Completed{transfer, data.operation};
    }
}

}  // namespace detail

inline Event decode(const DAT_EVENT& raw) noexcept {
    const DAT_EVENT_DATA& data = raw.event_data;
    const DAT_CONNECTION_EVENT_DATA& connection = data.connect_event_data;
    const auto private_data = [&] {
        return PrivateData(connection.private_data, connection.private_data_size);
    };
    const int number = raw.event_number;
    switch (number) {
        case DAT_DTO_COMPLETION_EVENT:
        case DAT_IB_DTO_EVENT: return detail::decode_transfer(raw);
        case DAT_RMR_BIND_COMPLETION_EVENT: {
            const auto& bind = data.rmr_completion_event_data;
            return BindCompleted{bind.rmr_handle, bind.user_cookie.as_64, bind.status};
        }
        case DAT_CONNECTION_REQUEST_EVENT:
        case DAT_IB_UD_CONNECTION_REQUEST_EVENT:
            return ConnectionRequest{data.cr_arrival_event_data.cr_handle,
                                     data.cr_arrival_event_data.conn_qual,
                                     number == DAT_IB_UD_CONNECTION_REQUEST_EVENT};
        case DAT_CONNECTION_EVENT_ESTABLISHED:
            return Established{connection.ep_handle, private_data()};
        case DAT_CONNECTION_EVENT_DISCONNECTED: return Disconnected{connection.ep_handle};
        case DAT_CONNECTION_EVENT_PEER_REJECTED:
        case DAT_IB_UD_CONNECTION_REJECT_EVENT:
            return ConnectionFailed{connection.ep_handle, number, private_data()};
        case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
        case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
        case DAT_CONNECTION_EVENT_BROKEN:
        case DAT_CONNECTION_EVENT_TIMED_OUT:
        case DAT_CONNECTION_EVENT_UNREACHABLE:
        case DAT_IB_UD_CONNECTION_ERROR_EVENT:
            return ConnectionFailed{connection.ep_handle, number, {}};
        case DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED: {
            const DAT_IB_EXTENSION_EVENT_DATA extension = detail::extension_of(raw);
            return AddressResolved{connection.ep_handle, private_data(), extension.remote_ah,
                                   extension.context,
                                   extension.type == DAT_IB_UD_PASSIVE_REMOTE_AH};
        }
        case DAT_ASYNC_ERROR_EVD_OVERFLOW:
        case DAT_ASYNC_ERROR_IA_CATASTROPHIC:
        case DAT_ASYNC_ERROR_EP_BROKEN:
        case DAT_ASYNC_ERROR_TIMED_OUT:
        case DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR:
        case DAPPLE_ASYNC_WATERMARK:
        case DAPPLE_ASYNC_RAIL_DOWN:
        case DAPPLE_ASYNC_RAIL_UP:
            return AsyncEvent{number, data.asynch_error_event_data.dat_handle,
                              data.asynch_error_event_data.reason};
        case DAT_SOFTWARE_EVENT: return SoftwareEvent{data.software_event_data.pointer};
        default: return OtherEvent{number};
    }
}

// Returns the event as a T. Throws the status of a failed completion, or the number of any other
// event.
template <typename T>
T expect(const DAT_EVENT& raw) {
    const int number = raw.event_number;
    DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
    if (number == DAT_DTO_COMPLETION_EVENT || number == DAT_IB_DTO_EVENT) {
        status = raw.event_data.dto_completion_event_data.status;
    } else if (number == DAT_RMR_BIND_COMPLETION_EVENT) {
        status = raw.event_data.rmr_completion_event_data.status;
    }
    if (status != DAT_DTO_SUCCESS) {
        throw std::system_error(completion_error(status), "a posted operation failed");
    }
    const Event event = decode(raw);
    if (const T* wanted = std::get_if<T>(&event)) return *wanted;
    throw std::system_error(event_error(number), "unexpected event");
}

}  // namespace dat
