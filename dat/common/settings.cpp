#include "dat/common/settings.hpp"

#include <charconv>
#include <cstdlib>

#include "dat/common/log.hpp"

namespace dapple::settings {
namespace {

// Parses decimal, or hexadecimal after 0x, as masks are usually written.
std::optional<uint64_t> parse_number(std::string_view value) {
    int base = 10;
    if (value.starts_with("0x") || value.starts_with("0X")) {
        value.remove_prefix(2);
        base = 16;
    }
    uint64_t result = 0;
    const char* const end = value.data() + value.size();
    const auto [stop, problem] = std::from_chars(value.data(), end, result, base);
    if (problem != std::errc() || stop != end) return std::nullopt;
    return result;
}

bool is_one_of(std::string_view choices, std::string_view value) {
    for (;;) {
        const size_t bar = choices.find('|');
        if (choices.substr(0, bar) == value) return true;
        if (bar == std::string_view::npos) return false;
        choices.remove_prefix(bar + 1);
    }
}

}  // namespace

std::optional<std::string_view> given(const Setting& setting) {
    const char* const value = secure_getenv(setting.name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

std::optional<std::string> why_invalid(const Setting& setting, std::string_view value) {
    if (setting.kind == Kind::number) {
        const auto parsed = parse_number(value);
        if (!parsed || *parsed < setting.minimum || *parsed > setting.maximum) {
            return "expected a number from " + std::to_string(setting.minimum) + " to " +
                   std::to_string(setting.maximum);
        }
    } else if (setting.kind == Kind::choice && !is_one_of(setting.choices, value)) {
        return std::string("expected one of ") + setting.choices;
    }
    return std::nullopt;
}

std::string_view read_text(const Setting& setting) {
    const auto value = given(setting);
    if (!value) return setting.fallback;
    if (const auto problem = why_invalid(setting, *value)) {
        log::error("%s=%.*s is ignored: %s; using %s", setting.name,
                   static_cast<int>(value->size()), value->data(), problem->c_str(),
                   setting.fallback);
        return setting.fallback;
    }
    return *value;
}

uint64_t read_number(const Setting& setting) {
    return parse_number(read_text(setting)).value_or(0);
}

}  // namespace dapple::settings
