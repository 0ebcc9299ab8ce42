// Keeps the reason for each thread's last failed open, and logs it without flooding the log.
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

// Logs, once for each name, that the software provider is used in its place.
void log_fallback(const std::string& name, const std::string& reason);

}  // namespace dapple::registry
