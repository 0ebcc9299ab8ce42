#include "extensions/dto/events.hpp"

#include <dat2/dat_ib_extensions.h>

#include <cstring>

#include "provider/core/spi/datagram.hpp"

namespace dapple::ib {
namespace {

struct EventCodes {
    DAT_IB_EXT_TYPE type;
    DAT_IB_DTOS operation;
    bool has_immediate;
};

EventCodes codes_of(Opcode opcode) {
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

void describe_completion(const Cookie& cookie, DAT_EVENT& event) noexcept {
    const EventCodes codes = codes_of(cookie.opcode);
    event.event_number = static_cast<DAT_EVENT_NUMBER>(DAT_IB_DTO_EVENT);
    event.event_data.dto_completion_event_data.operation = static_cast<DAT_DTOS>(codes.operation);
    if (cookie.opcode == Opcode::receive_datagram) {
        event.event_data.dto_completion_event_data.transfered_length += routing_header_size;
    }

    // The fields are stored one by one. Building the structure on the stack and copying it would
    // load it while its stores are still pending, which is slow.
    using Data = DAT_IB_EXTENSION_EVENT_DATA;
    static_assert(sizeof(Data) == sizeof event.event_extension_data);
    const auto put = [&](size_t offset, auto value) {
        std::memcpy(reinterpret_cast<std::byte*>(event.event_extension_data) + offset, &value,
                    sizeof value);
    };
    put(offsetof(Data, type), codes.type);
    // As in uDAPL 2.1.10, this repeats the DTO's status.
    put(offsetof(Data, status), static_cast<DAT_IB_STATUS>(cookie.status));
    if (codes.has_immediate) put(offsetof(Data, val.immed.data), cookie.immediate);
}

}  // namespace dapple::ib
