// uDAPL's three arrays of counters, and where each element comes from.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include <optional>
#include <span>

namespace dapple::ib {

struct NumberedCounter {
    int number;
    const char* name;
    // The blank-separated names of the counters that add up to this one: Dapple's names or, for a
    // device counter, the names that various drivers give it in sysfs. With none, it stays zero.
    const char* sources;
};

// The result is indexed by counter number. `type` is that of an IA, an endpoint or an EVD.
std::span<const NumberedCounter> numbered_counters(DAT_HANDLE_TYPE type) noexcept;

// Returns the group with which an IA's counter is started and stopped, if it has one.
std::optional<DAT_IA_COUNTER_TYPE> group_of(int number) noexcept;

}  // namespace dapple::ib
