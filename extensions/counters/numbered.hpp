// uDAPL's three arrays of counters, and where each element comes from.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include <optional>
#include <span>

namespace dapple::ib {

struct NumberedCounter {
    int number;
    const char* name;
    // Words, whose values add up: Dapple's names or, for a device's counter, the names that
    // various drivers give it in sysfs. With none, it stays zero.
    const char* sources;
};

// Indexed by number. `type` is that of an IA, an endpoint or an EVD.
std::span<const NumberedCounter> numbered_counters(DAT_HANDLE_TYPE type) noexcept;

// The group that starts and stops an IA's counter, if it is in one.
std::optional<DAT_IA_COUNTER_TYPE> group_of(int number) noexcept;

}  // namespace dapple::ib
