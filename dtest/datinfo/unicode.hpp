// Keeps text from files, devices and the environment from acting on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace dapple::datinfo {

// Each control character, and each byte that is not UTF-8, becomes \xNN.
std::string escape_unprintable(std::string_view text);

}  // namespace dapple::datinfo
