// A seccomp filter with any verdict, for one system call or for one value of its argument.
#pragma once

#include <linux/seccomp.h>

#include <cstdint>
#include <optional>

namespace dapple::test {

struct ArgumentIs {
    int index;
    uint32_t value;  // its low half
};

// `verdict` is a SECCOMP_RET_ value. It holds in every thread and child, and cannot be undone.
void filter_system_call(long number, uint32_t verdict, std::optional<ArgumentIs> only_if = {});

}  // namespace dapple::test
