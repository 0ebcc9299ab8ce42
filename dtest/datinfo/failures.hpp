// Groups the IAs that fail to open for one reason. A shipped dat.conf has dozens.
#pragma once

#include "dtest/datinfo/adapters.hpp"

namespace dapple::datinfo {

struct FailureGroup {
    const Adapter* first;
    size_t count;
    std::string reason;  // without the line and the device of any one entry
};

// The groups are in the order of their first members. None of `adapters` opens.
std::vector<FailureGroup> group_failures(const registry::Catalogue& catalogue,
                                         const std::vector<Adapter>& adapters);

}  // namespace dapple::datinfo
