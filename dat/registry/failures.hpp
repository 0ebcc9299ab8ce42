// Why an open failed: kept for the thread that tried, and logged without flooding.
#pragma once

#include <string>
#include <string_view>

namespace dapple::registry {

// The text is cut to fit, so that recording a failure cannot fail.
void set_failure_text(std::string_view text) noexcept;
const char* failure_text() noexcept;

// Logs this thread's failure. MPI libraries try every name on every rank, so only a process's
// first few are logged unless warnings are on.
void log_failure() noexcept;

// Says, once for each name, that the software provider stands in.
void announce_fallback(const std::string& name, const std::string& reason);

}  // namespace dapple::registry
