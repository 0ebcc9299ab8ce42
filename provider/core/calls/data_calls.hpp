// The most frequent data-path calls. Each provider instantiates them with its transport's fast
// path.
#pragma once

#include "provider/core/endpoint_post.hpp"
#include "provider/core/evd_take.hpp"

namespace dapple {

template <FastPath Fast>
struct DataCalls {
    static void install(DAT_PROVIDER& table) noexcept {
        table.ep_post_send_func = post_send;
        table.ep_post_recv_func = post_recv;
        table.ep_post_rdma_read_func = post_rdma<Opcode::read>;
        table.ep_post_rdma_write_func = post_rdma<Opcode::write>;
        table.evd_dequeue_func = dequeue;
    }

private:
    // Hides from the optimiser that `object` is a fixed offset from its handle. Otherwise g++
    // would keep both pointers.
    template <typename Object>
    static Object* opaque(Object* object) noexcept {
        asm("" : "+r"(object));
        return object;
    }

    [[gnu::flatten]] static DAT_RETURN post_send(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                 DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE context,
                                                 DAT_COMPLETION_FLAGS flags) {
        auto* const endpoint = called_as<Endpoint>(handle);
        if (endpoint == nullptr) [[unlikely]]
            return invalid_handle<Endpoint>();
        return opaque(endpoint)->template post<Fast>(
            {Opcode::send, {count, segments}, context, flags});
    }

    [[gnu::flatten]] static DAT_RETURN post_recv(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                 DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE context,
                                                 DAT_COMPLETION_FLAGS flags) {
        auto* const endpoint = called_as<Endpoint>(handle);
        if (endpoint == nullptr) [[unlikely]]
            return invalid_handle<Endpoint>();
        return opaque(endpoint)->template post_receive<Fast>({count, segments}, context, flags);
    }

    template <Opcode opcode>
    [[gnu::flatten]] static DAT_RETURN post_rdma(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                 DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE context,
                                                 const DAT_RMR_TRIPLET* remote,
                                                 DAT_COMPLETION_FLAGS flags) {
        auto* const endpoint = called_as<Endpoint>(handle);
        if (endpoint == nullptr) [[unlikely]]
            return invalid_handle<Endpoint>();
        Operands operands;
        if (!set_remote(operands, count, remote)) [[unlikely]]
            return bad_argument(5);
        return opaque(endpoint)->template post<Fast>(
            {opcode, {count, segments}, context, flags, &operands});
    }

    [[gnu::flatten]] static DAT_RETURN dequeue(DAT_EVD_HANDLE handle, DAT_EVENT* event) {
        Evd* const evd = called_as<Evd>(handle);
        if (evd == nullptr) [[unlikely]]
            return invalid_handle<Evd>();
        if (event == nullptr) [[unlikely]]
            return bad_argument(2);
        return opaque(evd)->template dequeue<Fast>(*event);
    }
};

}  // namespace dapple
