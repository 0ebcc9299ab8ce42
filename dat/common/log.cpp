#include "dat/common/log.hpp"

#include <dat2/dapple.h>
#include <syslog.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "dat/common/log_repeats.hpp"
#include "dat/common/uncancellable.hpp"

// uDAPL 2.1.10's registry lacks this function.
#pragma weak dapple_report_log_line

namespace dapple::log {
namespace {

static_assert(static_cast<uint32_t>(Topic::error) == DAPPLE_LOG_ERROR &&
              static_cast<uint32_t>(Topic::warning) == DAPPLE_LOG_WARNING);

constexpr uint32_t to_stderr = 0x1;
constexpr uint32_t to_syslog = 0x2;
constexpr size_t longest_message = 1024;
constexpr size_t escape_width = sizeof("\\x00") - 1;

std::atomic<uint32_t> destinations{to_stderr};
std::atomic<bool> mask_is_overridden{false};
std::atomic<bool> folds_repeats{false};
constinit RepeatFilter repeat_filter;

// The caller may have a small stack, so a message with very many escapes is cut short.
void write_line(uint32_t topic, const char* message) noexcept {
    std::array<char, longest_line> line{};
    const size_t prefix = std::snprintf(line.data(), line.size(), "dapple[%d]: ", getpid());
    size_t used = prefix;
    for (const char* next = message; *next != '\0' && used + escape_width < line.size(); ++next) {
        const auto byte = static_cast<unsigned char>(*next);
        if (byte < ' ' || byte == 0x7f) {
            used += std::snprintf(&line[used], escape_width + 1, "\\x%02x", byte);
        } else {
            line[used++] = *next;
        }
    }
    if (dapple_report_log_line != nullptr &&
        dapple_report_log_line(topic, &line[prefix]) == DAT_SUCCESS) {
        return;
    }

    const uint32_t where = destinations.load(std::memory_order_relaxed);
    if ((where & to_syslog) != 0) syslog(LOG_USER | LOG_WARNING, "%s", line.data());
    if ((where & to_stderr) != 0) {
        // A single write keeps the lines of several threads or processes from mixing.
        line[used++] = '\n';
        [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), used);
    }
}

// An idle process has no timer, so a count waits for the next line or for flush_repeats().
void write_folded(RepeatFilter::Time now) noexcept {
    for (RepeatFilter::Folded folded; repeat_filter.take_folded(now, folded);) {
        std::array<char, sizeof folded.last_line + 64> message{};
        std::snprintf(message.data(), message.size(), "%" PRIu64 " more like this: %s",
                      folded.count, folded.last_line.data());
        write_line(folded.topic, message.data());
    }
}

[[gnu::format(printf, 2, 0)]] void emit(Topic topic, const char* format,
                                        va_list arguments) noexcept {
    const Uncancellable uncancellable;  // write() and syslog() are cancellation points
    const int saved_errno = errno;
    std::array<char, longest_message> message{};
    std::vsnprintf(message.data(), message.size(), format, arguments);

    auto verdict = RepeatFilter::Verdict::log;
    if (folds_repeats && (topic == Topic::error || topic == Topic::warning)) {
        const RepeatFilter::Time now = RepeatFilter::Time::clock::now();
        write_folded(now);
        verdict = repeat_filter.admit(static_cast<uint32_t>(topic), message.data(), now);
    }
    if (verdict == RepeatFilter::Verdict::log_as_last) {
        const size_t length = std::strlen(message.data());
        std::snprintf(&message[length], message.size() - length,
                      " (for up to %d s, more like this are only counted)",
                      static_cast<int>(RepeatFilter::period.count()));
    }
    if (verdict != RepeatFilter::Verdict::fold) {
        write_line(static_cast<uint32_t>(topic), message.data());
    }
    errno = saved_errno;
}

}  // namespace

void configure(const settings::Setting& mask, const settings::Setting& destination,
               Repeats repeats) {
    const auto given = static_cast<uint32_t>(settings::read_number(mask));
    if (!mask_is_overridden) detail::mask = given;
    destinations = static_cast<uint32_t>(settings::read_number(destination));
    folds_repeats = repeats == Repeats::fold;
}

void override_mask(uint32_t mask) noexcept {
    mask_is_overridden = true;
    detail::mask = mask;
}

void flush_repeats() noexcept {
    const Uncancellable uncancellable;
    write_folded(RepeatFilter::Time::max());
}

void trace(Topic topic, const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (enabled(topic)) emit(topic, format, arguments);
    va_end(arguments);
}

void error(const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (enabled(Topic::error)) emit(Topic::error, format, arguments);
    va_end(arguments);
}

void warning(const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (enabled(Topic::warning)) emit(Topic::warning, format, arguments);
    va_end(arguments);
}

void print(const char* format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    emit(Topic::counters, format, arguments);
    va_end(arguments);
}

}  // namespace dapple::log
