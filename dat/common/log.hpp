// One-line messages to stderr or syslog. Each library links its own copy, with its own mask.
#pragma once

#include <atomic>
#include <cstdarg>
#include <cstdint>

#include "dat/common/settings.hpp"

namespace dapple::log {

// Bits of DAPL_DBG_TYPE, with uDAPL 2.1.10's values. The registry's DAT_DBG_TYPE shares `error`.
enum class Topic : uint32_t {
    error = 0x1,
    warning = 0x2,
    evd = 0x4,
    connection = 0x8,
    endpoint = 0x10,
    utility = 0x20,
    completion = 0x40,
    completion_error = 0x80,
    api = 0x100,
    returns = 0x200,
    counters = 0x1000,
    extension = 0x20000,
};

namespace detail {
inline std::atomic<uint32_t> mask{0x3};
}

// Reads this library's mask and destination from the environment.
void configure(const settings::Setting& mask, const settings::Setting& destination);

inline bool enabled(Topic topic) noexcept {
    return (detail::mask.load(std::memory_order_relaxed) & static_cast<uint32_t>(topic)) != 0;
}

// Control characters are escaped, so text from a user or a peer cannot forge a line. None of these
// allocates or changes errno.
[[gnu::cold, gnu::format(printf, 2, 3)]] void trace(Topic topic, const char* format, ...) noexcept;
[[gnu::cold, gnu::format(printf, 1, 2)]] void error(const char* format, ...) noexcept;
[[gnu::cold, gnu::format(printf, 1, 2)]] void warning(const char* format, ...) noexcept;
// Prints whatever the mask is, for output that the user explicitly asked for.
[[gnu::cold, gnu::format(printf, 1, 2)]] void print(const char* format, ...) noexcept;

}  // namespace dapple::log
