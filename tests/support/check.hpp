// Assertions that fail through CppUnit without including it, which keeps test files quick to build.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace dapple::test {

// As a default argument this records the caller's line, so that a failure inside a fixture names
// the test's line.
struct Where {
    Where(const char* in = __builtin_FILE(), int at = __builtin_LINE()) : file(in), line(at) {}
    const char* file;
    int line;
};

// A message being written. Overload print(Text&, T) to make a type printable.
struct Text {
    std::string value;
};

void print(Text& out, std::string_view value);
void print(Text& out, const char* value);
void print(Text& out, const void* value);
void print(Text& out, double value);

template <typename T>
requires std::is_integral_v<T> || std::is_enum_v<T>
void print(Text& out, T value) {
    if constexpr (std::is_unsigned_v<T>) {
        out.value += std::to_string(static_cast<unsigned long long>(value));
    } else {
        out.value += std::to_string(static_cast<long long>(value));
    }
}

template <typename... Parts>
std::string text(const Parts&... parts) {
    Text out;
    (print(out, parts), ...);
    return std::move(out.value);
}

// While it lives, failures in this thread also say this: `Context context("size ", size);`
class Context {
public:
    template <typename... Parts>
    explicit Context(const Parts&... parts) : text_(text(parts...)), outer_(enter(this)) {}
    ~Context() { enter(outer_); }
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;

    static std::string describe_all();

private:
    static const Context* enter(const Context* context);

    std::string text_;
    const Context* outer_;
};

[[noreturn]] void fail(const std::string& message, Where where = {});

void check(bool holds, const char* expression, Where where = {});
void check_contains(std::string_view whole, std::string_view part, Where where = {});

template <typename Expected, typename Actual>
void check_equal(const Expected& expected, const Actual& actual, const char* expression,
                 Where where = {}) {
    bool equal = false;
    if constexpr (std::is_integral_v<Expected> && std::is_integral_v<Actual>) {
        equal = std::cmp_equal(+expected, +actual);
    } else if constexpr (std::is_enum_v<Expected> && std::is_enum_v<Actual>) {
        // DAT's extensions continue one enumeration in another.
        equal = static_cast<int64_t>(expected) == static_cast<int64_t>(actual);
    } else if constexpr (std::is_convertible_v<Expected, std::string_view> &&
                         std::is_convertible_v<Actual, std::string_view> &&
                         !std::is_null_pointer_v<Expected>) {
        equal = std::string_view(expected) == std::string_view(actual);
    } else {
        equal = expected == actual;
    }
    if (!equal) fail(text(expression, " is ", actual, ", expected ", expected), where);
}

void check_at_most(int64_t limit, int64_t actual, const char* expression, Where where = {});

}  // namespace dapple::test

#define CHECK(...) ::dapple::test::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)
#define CHECK_EQUAL(expected, ...) ::dapple::test::check_equal(expected, __VA_ARGS__, #__VA_ARGS__)
#define CHECK_AT_MOST(limit, ...)                                                                 \
    ::dapple::test::check_at_most(static_cast<int64_t>(limit), static_cast<int64_t>(__VA_ARGS__), \
                                  #__VA_ARGS__)
#define CHECK_CONTAINS(whole, part) ::dapple::test::check_contains(whole, part)
