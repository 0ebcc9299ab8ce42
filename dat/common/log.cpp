#include "dat/common/log.hpp"

#include <syslog.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "dat/common/uncancellable.hpp"

namespace dapple::log {
namespace {

constexpr uint32_t to_stderr = 0x1;
constexpr uint32_t to_syslog = 0x2;
constexpr size_t longest_message = 1024;
constexpr size_t escape_width = sizeof("\\x00") - 1;

std::atomic<uint32_t> destinations{to_stderr};

[[gnu::format(printf, 1, 0)]] void emit(const char* format, va_list arguments) noexcept {
    const Uncancellable uncancellable;  // write() and syslog() are cancellation points
    const int saved_errno = errno;
    std::array<char, longest_message> message{};
    std::vsnprintf(message.data(), message.size(), format, arguments);

    // The caller may have a small stack, so a message with very many escapes is cut short.
    std::array<char, longest_message + 256> line{};
    size_t used = std::snprintf(line.data(), line.size(), "dapple[%d]: ", getpid());
    for (const char* next = message.data(); *next != '\0' && used + escape_width < line.size();
         ++next) {
        const auto byte = static_cast<unsigned char>(*next);
        if (byte < ' ' || byte == 0x7f) {
            used += std::snprintf(&line[used], escape_width + 1, "\\x%02x", byte);
        } else {
            line[used++] = *next;
        }
    }

    const uint32_t where = destinations.load(std::memory_order_relaxed);
    if ((where & to_syslog) != 0) syslog(LOG_USER | LOG_WARNING, "%s", line.data());
    if ((where & to_stderr) != 0) {
        // A single write keeps the lines of several threads or processes from mixing.
        line[used++] = '\n';
        [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), used);
    }
    errno = saved_errno;
}

}  // namespace

void configure(const settings::Setting& mask, const settings::Setting& destination) {
    detail::mask = static_cast<uint32_t>(settings::read_number(mask));
    destinations = static_cast<uint32_t>(settings::read_number(destination));
}

void trace(Topic topic, const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (enabled(topic)) emit(format, arguments);
    va_end(arguments);
}

void error(const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (enabled(Topic::error)) emit(format, arguments);
    va_end(arguments);
}

void warning(const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (enabled(Topic::warning)) emit(format, arguments);
    va_end(arguments);
}

void print(const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    emit(format, arguments);
    va_end(arguments);
}

}  // namespace dapple::log
