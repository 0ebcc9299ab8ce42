// Runs this tree's datinfo, as an operator would.
#pragma once

#include <unistd.h>

#include "tests/support/scenario.hpp"

namespace dapple::test {

// Returns what it wrote to both streams, and then "exit N". The shell reads `arguments`. `wrapper`
// is a command that runs datinfo, such as setpriv.
std::string datinfo(const std::string& arguments, const std::string& wrapper = "");

// One report on a process, over a short interval.
std::string report(const std::string& options = "", pid_t process = getpid());
// Returns the first report that holds `part`.
std::string await_report(const std::string& part, const std::string& options = "",
                         Where where = {});

std::string hex(uint64_t value);
inline std::string hex(const void* pointer) { return hex(reinterpret_cast<uintptr_t>(pointer)); }
size_t occurrences(const std::string& whole, const std::string& part);

}  // namespace dapple::test
