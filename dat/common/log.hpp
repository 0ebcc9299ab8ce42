// One-line messages to stderr, syslog or the program's callback. Each library links its own copy,
// with its own mask.
#pragma once

#include <atomic>
#include <cstdarg>
#include <cstddef>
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

// A line is cut to this length, which includes its escapes and its final null.
inline constexpr size_t longest_line = 1280;

// Whether a flood of like errors and warnings is folded into a count (log_repeats.hpp).
enum class Repeats : uint8_t { keep, fold };

// Reads this library's mask and destination from the environment.
void configure(const settings::Setting& mask, const settings::Setting& destination,
               Repeats repeats = Repeats::keep);
// Replaces the mask for the life of the process, whatever configure() reads later.
void override_mask(uint32_t mask) noexcept;
inline uint32_t current_mask() noexcept { return detail::mask.load(std::memory_order_relaxed); }
// Logs the counts of the lines that have been folded so far.
void flush_repeats() noexcept;

inline bool enabled(Topic topic) noexcept {
    return (current_mask() & static_cast<uint32_t>(topic)) != 0;
}

// Control characters are escaped, so text from a user or a peer cannot forge a line. None of these
// allocates or changes errno.
[[gnu::cold, gnu::format(printf, 2, 3)]] void trace(Topic topic, const char* format, ...) noexcept;
[[gnu::cold, gnu::format(printf, 1, 2)]] void error(const char* format, ...) noexcept;
[[gnu::cold, gnu::format(printf, 1, 2)]] void warning(const char* format, ...) noexcept;
// Prints whatever the mask is, for counters that the user explicitly asked for.
[[gnu::cold, gnu::format(printf, 1, 2)]] void print(const char* format, ...) noexcept;

}  // namespace dapple::log
