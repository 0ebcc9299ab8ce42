// Reading small files and directories.
#pragma once

#include <array>
#include <cerrno>
#include <string>
#include <vector>

namespace dapple::registry {

struct FileText {
    std::string text;
    int error = 0;         // an errno value
    bool regular = false;  // false for a pipe, which can be read only once
};

// Stops soon after `limit` bytes, so the caller can tell that there were more.
FileText read_file(const std::string& path, size_t limit);

// The first line of a file in /sys or /proc; empty if it cannot be read.
std::string read_attribute(const std::string& path);

// In version order (eth2 before eth10); empty if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

// Reasons for not getting at a file that say nothing about the file.
inline constexpr std::array shortages = {EMFILE, ENFILE, ENOMEM};

// Throws Failure if the errno `number` is one of those.
void fail_if_shortage(int number, const std::string& action);

}  // namespace dapple::registry
