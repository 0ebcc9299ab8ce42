// Ends a test that cannot run here. The runner prints the reason, and counts no pass.
#pragma once

#include <string>

namespace dapple::test {

[[noreturn]] void skip(const std::string& reason);

}  // namespace dapple::test
