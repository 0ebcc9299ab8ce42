// The seam beside the core, for what DAT leaves to dat_extension_op.
#pragma once

#include <cstdarg>
#include <string>
#include <vector>

#include "provider/core/cookie.hpp"

namespace dapple {

class Ia;
struct Capabilities;

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct Extension {
    // The provider table's entry for dat_extension_op.
    DAT_RETURN (*operate)(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);
    // Finishes the event for a cookie whose opcode is not standard. Its DTO data is filled in.
    void (*describe)(const Cookie& cookie, DAT_EVENT& event) noexcept;
    // Says what a transport's capabilities allow.
    void (*advertise)(const Capabilities& capabilities, DAT_IA_ATTR& adapter, NamedValues& named);
    // An IA is about to close, under its control lock.
    void (*closing)(Ia& ia);
    // Bits of DAT_MEM_PRIV_FLAGS beyond DAT's own.
    uint32_t privileges;
};

}  // namespace dapple
