// Failures, exit codes and numbers on the command line.
#include "dtest/common/command.hpp"

#include <getopt.h>

#include <charconv>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>

namespace dapple::tools {
namespace {

[[gnu::format(printf, 1, 0)]] std::string formatted(const char* format, va_list arguments) {
    char text[1024];
    std::vsnprintf(text, sizeof text, format, arguments);
    return text;
}

}  // namespace

void fail(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const std::string text = formatted(format, arguments);
    va_end(arguments);
    throw std::runtime_error(text);
}

void fail_usage(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const std::string text = formatted(format, arguments);
    va_end(arguments);
    throw UsageError(text);
}

void fail_option(int result, char** argv) {
    if (result == ':') fail_usage("%s needs a value", argv[optind - 1]);
    if (optopt > ' ' && optopt <= '~') fail_usage("unknown option -%c", optopt);
    fail_usage("unknown option %s", argv[optind - 1]);
}

std::uint64_t parse_number(const char* option, std::string_view text, std::uint64_t least,
                           std::uint64_t most) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const std::string_view unit = text.substr(end - text.data());
    const int shift = unit.empty()                 ? 0
                      : unit == "K" || unit == "k" ? 10
                      : unit == "M" || unit == "m" ? 20
                      : unit == "G" || unit == "g" ? 30
                                                   : -1;
    if (error != std::errc() || shift < 0 || value > most >> shift || value << shift < least) {
        fail_usage("%s takes a number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option, least,
                   most, std::string(text).c_str());
    }
    return value << shift;
}

std::string printable(std::string_view text) {
    std::string result(text);
    for (char& c : result) {
        if (c < ' ' || c > '~') c = '?';
    }
    return result;
}

int run_command(const char* name, void (*body)(int, char**), int argc, char** argv) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // scripts wait for lines in a pipe or file
    try {
        body(argc, argv);
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write the output");
        return 0;
    } catch (const UsageError& error) {
        std::fprintf(stderr, "%s: %s\nTry '%s --help'.\n", name, printable(error.what()).c_str(),
                     name);
        return 2;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: FAILED: %s\n", name, printable(error.what()).c_str());
        return 1;
    }
}

}  // namespace dapple::tools
