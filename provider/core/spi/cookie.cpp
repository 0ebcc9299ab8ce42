#include "provider/core/spi/cookie.hpp"

namespace dapple {

const char* name_of(Opcode opcode) noexcept {
    switch (opcode) {
#define DAPPLE_CASE(name) \
    case Opcode::name: return #name;
        DAPPLE_OPCODES(DAPPLE_CASE)
#undef DAPPLE_CASE
        case Opcode::count: break;
    }
    return "unknown";
}

const char* name_of(DAT_DTO_COMPLETION_STATUS status) noexcept {
    switch (status) {
#define DAPPLE_CASE(name) \
    case name: return #name
        DAPPLE_CASE(DAT_DTO_SUCCESS);
        DAPPLE_CASE(DAT_DTO_ERR_FLUSHED);
        DAPPLE_CASE(DAT_DTO_ERR_LOCAL_LENGTH);
        DAPPLE_CASE(DAT_DTO_ERR_LOCAL_EP);
        DAPPLE_CASE(DAT_DTO_ERR_LOCAL_PROTECTION);
        DAPPLE_CASE(DAT_DTO_ERR_BAD_RESPONSE);
        DAPPLE_CASE(DAT_DTO_ERR_REMOTE_ACCESS);
        DAPPLE_CASE(DAT_DTO_ERR_REMOTE_RESPONDER);
        DAPPLE_CASE(DAT_DTO_ERR_TRANSPORT);
        DAPPLE_CASE(DAT_DTO_ERR_RECEIVER_NOT_READY);
        DAPPLE_CASE(DAT_DTO_ERR_PARTIAL_PACKET);
        DAPPLE_CASE(DAT_RMR_OPERATION_FAILED);
        DAPPLE_CASE(DAT_DTO_ERR_LOCAL_MM_ERROR);
#undef DAPPLE_CASE
    }
    return "unknown";
}

}  // namespace dapple
