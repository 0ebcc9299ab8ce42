// The dat.conf reader: text in, entries and diagnostics out, with no other effect.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dapple::registry {

// Room for about ten thousand entries.
inline constexpr size_t max_dat_conf_bytes = size_t{1} << 20;

struct Entry {
    std::string name;
    uint32_t major = 2;
    uint32_t minor = 0;
    bool thread_safe = false;
    std::string library;
    std::string parameters;
    size_t line = 0;  // counts from 1; 0 for an entry that no file holds

    bool operator==(const Entry&) const = default;
};

enum class Severity {
    note,     // the line is correct, but gives no entry
    warning,  // the line was understood, but should be mended
    error,    // the line was skipped
};

struct Diagnostic {
    size_t line = 0;  // 0 for the file as a whole
    Severity severity = Severity::error;
    std::string name;  // the line's first field, if it has one
    std::string message;
};

struct DatConf {
    std::vector<Entry> entries;           // in file order; those of one name are alternatives
    std::vector<Diagnostic> diagnostics;  // in line order
};

DatConf parse_dat_conf(std::string_view text);

std::string version_text(uint32_t major, uint32_t minor);

// Returns a dat.conf line, without a newline, that parses back to `entry`.
std::string format_entry(const Entry& entry);

}  // namespace dapple::registry
