// The posts for immediate data and atomics. Each provider instantiates them with its transport's
// fast path.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include "extensions/ib.hpp"
#include "provider/core/endpoint_post.hpp"

namespace dapple::ib {

template <FastPath Fast>
struct DtoCalls {
    static DAT_RETURN operate(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
        switch (operation) {
            case DAT_IB_FETCH_AND_ADD_OP: return post_atomic<Opcode::fetch_add>(handle, arguments);
            case DAT_IB_CMP_AND_SWAP_OP:
                return post_atomic<Opcode::compare_swap>(handle, arguments);
            case DAT_IB_RDMA_WRITE_IMMED_OP: return post_write_immediate(handle, arguments);
            default: return ib::operate(handle, operation, arguments);
        }
    }

private:
    template <Opcode opcode>
    [[gnu::flatten, gnu::noinline]] static DAT_RETURN post_atomic(DAT_HANDLE handle,
                                                                  va_list arguments) {
        constexpr bool swaps = opcode == Opcode::compare_swap;
        // The position of `result` among the arguments of the consumer's macro, for error codes.
        constexpr int position = swaps ? 4 : 3;
        Operands operands;
        operands.operand = va_arg(arguments, DAT_UINT64);
        if (swaps) operands.swap = va_arg(arguments, DAT_UINT64);
        const auto* const result = va_arg(arguments, DAT_LMR_TRIPLET*);
        const auto context = va_arg(arguments, DAT_DTO_COOKIE);
        const auto* const target = va_arg(arguments, DAT_RMR_TRIPLET*);
        const auto flags = static_cast<DAT_COMPLETION_FLAGS>(va_arg(arguments, int));

        auto* const endpoint = called_as<Endpoint>(handle);
        if (endpoint == nullptr) return invalid_handle<Endpoint>();
        if (!endpoint->ia().capabilities().atomics) return error(DAT_MODEL_NOT_SUPPORTED);
        if (result == nullptr) return bad_argument(position);
        if (!set_remote(operands, 1, target)) return bad_argument(position + 2);
        if (result->segment_length < sizeof(uint64_t)) return error(DAT_LENGTH_ERROR);
        const DAT_LMR_TRIPLET word{result->virtual_address, sizeof(uint64_t), result->lmr_context};
        return endpoint->post<Fast>({opcode, {1, &word}, context, flags, &operands});
    }

    [[gnu::flatten, gnu::noinline]] static DAT_RETURN post_write_immediate(DAT_HANDLE handle,
                                                                           va_list arguments) {
        const auto count = va_arg(arguments, DAT_COUNT);
        const auto* const segments = va_arg(arguments, DAT_LMR_TRIPLET*);
        const auto context = va_arg(arguments, DAT_DTO_COOKIE);
        const auto* const target = va_arg(arguments, DAT_RMR_TRIPLET*);
        const auto immediate = va_arg(arguments, DAT_UINT32);
        const auto flags = static_cast<DAT_COMPLETION_FLAGS>(va_arg(arguments, int));

        auto* const endpoint = called_as<Endpoint>(handle);
        if (endpoint == nullptr) return invalid_handle<Endpoint>();
        if (!endpoint->ia().capabilities().immediate_data) return error(DAT_MODEL_NOT_SUPPORTED);
        Operands operands;
        if (!set_remote(operands, count, target)) return bad_argument(5);
        return endpoint->post<Fast>(
            {Opcode::write_immediate, {count, segments}, context, flags, &operands, immediate});
    }
};

}  // namespace dapple::ib
