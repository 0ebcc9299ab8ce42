// What a test's processes tell the runner. For tests/support only.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <string>

namespace dapple::test {

// The values are exit statuses.
enum class Verdict { pass = 0, fail = 1, skip = 77 };

// Prints a failure, or records the reason for a skip.
Verdict report(const std::exception& thrown);

// One page that the runner shares with every process of the current test.
struct Bulletin {
    std::atomic<int64_t> allowed_seconds;
    std::array<char, 512> skip_reason;
    std::array<char, 2048> notes;
};

Bulletin& bulletin();
void record_skip(const std::string& reason);

}  // namespace dapple::test
