// Opens an IA by name through its provider and gives it a number, and closes it again.
#pragma once

#include <dat2/dat_registry.h>

#include <functional>

#include "dat/registry/catalogue.hpp"

namespace dapple::registry {

// Asks a provider to open `name`, and to put its own IA pointer in `object`.
using OpenCall = std::function<DAT_RETURN(const DAT_PROVIDER&, char* name, DAT_HANDLE& object)>;
using CloseCall = std::function<DAT_RETURN(DAT_HANDLE object)>;

// A failure is explained in failure_text(), logged, and leaves nothing behind.
DAT_RETURN open_adapter(const Request& request, const OpenCall& open, DAT_IA_HANDLE& ia);

// If `close` fails, the IA stays open.
DAT_RETURN close_adapter(DAT_IA_HANDLE ia, const CloseCall& close);

}  // namespace dapple::registry
