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

// Returns the first line of a file in /sys or /proc, or "" if it cannot be read.
std::string read_attribute(const std::string& path);

// Returns a directory's names in version order (eth2 before eth10), or none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

// The errno values that mean a shortage of resources, and so say nothing about the file.
inline constexpr std::array shortages = {EMFILE, ENFILE, ENOMEM};

// Throws Failure if the errno `number` is one of `shortages`.
void fail_if_shortage(int number, const std::string& action);

}  // namespace dapple::registry
