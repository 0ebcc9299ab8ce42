// What the tools share as commands: failures, exit codes and numbers on the command line.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace dapple::tools {

inline constexpr const char* default_ia = "dapl-soft";

// The command line is wrong. Exit status 2; any other exception gives 1.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void fail(const char* format, ...);
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void fail_usage(const char* format, ...);
// Reports getopt's '?' or ':' result. The option string must start with ':'.
[[noreturn]] void fail_option(int result, char** argv);

// Parses a whole number within the limits, with an optional K, M or G in either case (powers of
// 1024).
std::uint64_t parse_number(const char* option, std::string_view text, std::uint64_t least,
                           std::uint64_t most);

// `text` with every byte that is not printable ASCII replaced by '?'.
std::string printable(std::string_view text);

// Runs a tool's body, reports what it throws, and gives the exit status.
int run_command(const char* name, void (*body)(int, char**), int argc, char** argv);

}  // namespace dapple::tools
