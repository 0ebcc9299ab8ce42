#include "extensions/dto.hpp"

#include <dat2/dat_ib_extensions.h>

#include <cstring>

#include "provider/core/datagram.hpp"
#include "provider/core/endpoint_post.hpp"

namespace dapple::ib {
namespace {

DAT_COMPLETION_FLAGS next_flags(va_list arguments) {
    return static_cast<DAT_COMPLETION_FLAGS>(va_arg(arguments, int));
}

// The result's triplet is argument `position` of the consumer's macro.
DAT_RETURN post_atomic(DAT_HANDLE handle, Opcode opcode, Operands& operands, int position,
                       const DAT_LMR_TRIPLET* result, DAT_DTO_COOKIE context,
                       const DAT_RMR_TRIPLET* target, DAT_COMPLETION_FLAGS flags) noexcept {
    auto* const endpoint = called_as<Endpoint>(handle);
    if (endpoint == nullptr) return invalid_handle<Endpoint>();
    if (!endpoint->ia().capabilities().atomics) return error(DAT_MODEL_NOT_SUPPORTED);
    if (result == nullptr) return bad_argument(position);
    if (!aim(operands, 1, target)) return bad_argument(position + 2);
    if (result->segment_length < sizeof(uint64_t)) return error(DAT_LENGTH_ERROR);
    const DAT_LMR_TRIPLET word{result->virtual_address, sizeof(uint64_t), result->lmr_context};
    return endpoint->post({opcode, {1, &word}, context, flags, &operands});
}

struct Typing {
    DAT_IB_EXT_TYPE type;
    DAT_IB_DTOS operation;
    bool has_immediate;
};

Typing typing_of(Opcode opcode) {
    switch (opcode) {
        case Opcode::fetch_add: return {DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD, false};
        case Opcode::compare_swap: return {DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP, false};
        case Opcode::receive_write_immediate:
            return {DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED, true};
        case Opcode::receive_immediate:
            return {DAT_IB_RECV_IMMED_DATA, DAT_IB_DTO_RECV_MSG_IMMED, true};
        case Opcode::send_datagram: return {DAT_IB_UD_SEND, DAT_IB_DTO_SEND_UD, false};
        case Opcode::receive_datagram: return {DAT_IB_UD_RECV, DAT_IB_DTO_RECV_UD, false};
        default: return {DAT_IB_RDMA_WRITE_IMMED, DAT_IB_DTO_RDMA_WRITE_IMMED, false};
    }
}

}  // namespace

DAT_RETURN post_fetch_add(DAT_HANDLE handle, va_list arguments) noexcept {
    Operands operands;
    operands.operand = va_arg(arguments, DAT_UINT64);
    const auto* const result = va_arg(arguments, DAT_LMR_TRIPLET*);
    const auto context = va_arg(arguments, DAT_DTO_COOKIE);
    const auto* const target = va_arg(arguments, DAT_RMR_TRIPLET*);
    return post_atomic(handle, Opcode::fetch_add, operands, 3, result, context, target,
                       next_flags(arguments));
}

DAT_RETURN post_compare_swap(DAT_HANDLE handle, va_list arguments) noexcept {
    Operands operands;
    operands.operand = va_arg(arguments, DAT_UINT64);
    operands.swap = va_arg(arguments, DAT_UINT64);
    const auto* const result = va_arg(arguments, DAT_LMR_TRIPLET*);
    const auto context = va_arg(arguments, DAT_DTO_COOKIE);
    const auto* const target = va_arg(arguments, DAT_RMR_TRIPLET*);
    return post_atomic(handle, Opcode::compare_swap, operands, 4, result, context, target,
                       next_flags(arguments));
}

DAT_RETURN post_write_immediate(DAT_HANDLE handle, va_list arguments) noexcept {
    const auto count = va_arg(arguments, DAT_COUNT);
    const auto* const segments = va_arg(arguments, DAT_LMR_TRIPLET*);
    const auto context = va_arg(arguments, DAT_DTO_COOKIE);
    const auto* const target = va_arg(arguments, DAT_RMR_TRIPLET*);
    const auto immediate = va_arg(arguments, DAT_UINT32);
    const DAT_COMPLETION_FLAGS flags = next_flags(arguments);

    auto* const endpoint = called_as<Endpoint>(handle);
    if (endpoint == nullptr) return invalid_handle<Endpoint>();
    if (!endpoint->ia().capabilities().immediate_data) return error(DAT_MODEL_NOT_SUPPORTED);
    Operands operands;
    if (!aim(operands, count, target)) return bad_argument(5);
    return endpoint->post(
        {Opcode::write_immediate, {count, segments}, context, flags, &operands, immediate});
}

void describe_completion(const Cookie& cookie, DAT_EVENT& event) noexcept {
    const Typing typing = typing_of(cookie.opcode);
    event.event_number = static_cast<DAT_EVENT_NUMBER>(DAT_IB_DTO_EVENT);
    event.event_data.dto_completion_event_data.operation = static_cast<DAT_DTOS>(typing.operation);
    if (cookie.opcode == Opcode::receive_datagram) {
        event.event_data.dto_completion_event_data.transfered_length += routing_header_size;
    }

    DAT_IB_EXTENSION_EVENT_DATA data;
    std::memset(&data, 0, sizeof data);
    data.type = typing.type;
    // As in uDAPL 2.1.10, this repeats the DTO's status.
    data.status = static_cast<DAT_IB_STATUS>(cookie.status);
    data.val.immed.data = typing.has_immediate ? cookie.immediate : 0;
    static_assert(sizeof data == sizeof event.event_extension_data);
    std::memcpy(event.event_extension_data, &data, sizeof data);
}

}  // namespace dapple::ib
