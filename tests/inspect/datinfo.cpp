#include "tests/inspect/datinfo.hpp"

#include <sys/wait.h>

#include <cinttypes>
#include <cstdio>

namespace dapple::test {

std::string datinfo(const std::string& arguments, const std::string& wrapper) {
    const std::string command = text("tree=$(dirname \"$(readlink /proc/", getpid(),
                                     "/exe)\")/..; ", "LD_LIBRARY_PATH=$tree/dat/.libs ", wrapper,
                                     " \"$tree/dtest/datinfo/.libs/datinfo\" 2>&1 ", arguments);
    FILE* const pipe = popen(command.c_str(), "r");  // NOLINT(cert-env33-c)
    CHECK(pipe != nullptr);
    std::string output;
    for (int byte = 0; (byte = std::getc(pipe)) != EOF;) output += static_cast<char>(byte);
    const int status = pclose(pipe);
    CHECK(WIFEXITED(status));
    return text(output, "exit ", WEXITSTATUS(status));
}

std::string report(const std::string& options, pid_t process) {
    return datinfo(text("--interval 20 --pid ", process, " ", options));
}

std::string await_report(const std::string& part, const std::string& options, Where where) {
    for (const Deadline deadline;;) {
        std::string output = report(options);
        if (output.find(part) != std::string::npos) return output;
        if (deadline.passed()) check_contains(output, part, where);
    }
}

std::string hex(uint64_t value) {
    std::array<char, 24> digits{};
    std::snprintf(digits.data(), digits.size(), "0x%" PRIx64, value);
    return digits.data();
}

size_t occurrences(const std::string& whole, const std::string& part) {
    size_t count = 0;
    for (size_t at = 0; (at = whole.find(part, at)) != std::string::npos; ++at) ++count;
    return count;
}

}  // namespace dapple::test
