// Turns failed checks and skips into CppUnit exceptions, and those into a process's exit status.
#include "tests/support/check.hpp"

#include <cppunit/Asserter.h>
#include <cppunit/Exception.h>

#include <array>
#include <cstdio>

#include "tests/support/skip.hpp"
#include "tests/support/verdict.hpp"

namespace dapple::test {
namespace {

thread_local const Context* innermost_context = nullptr;

class Skipped : public CppUnit::Exception {
public:
    explicit Skipped(const std::string& reason) : Exception(CppUnit::Message(reason)) {}
    Exception* clone() const override { return new Skipped(*this); }
};

template <typename T>
void print_formatted(Text& out, T value) {
    std::array<char, 32> digits{};
    if constexpr (std::is_pointer_v<T>) {
        std::snprintf(digits.data(), digits.size(), "%p", value);
    } else {
        std::snprintf(digits.data(), digits.size(), "%.4g", value);
    }
    out.value += digits.data();
}

}  // namespace

void print(Text& out, std::string_view value) { out.value += value; }
void print(Text& out, const char* value) { out.value += value != nullptr ? value : "(null)"; }
void print(Text& out, const void* value) { print_formatted(out, value); }
void print(Text& out, double value) { print_formatted(out, value); }

const Context* Context::enter(const Context* context) {
    return std::exchange(innermost_context, context);
}

std::string Context::describe_all() {
    std::string all;
    for (const Context* each = innermost_context; each != nullptr; each = each->outer_) {
        all += "\n  with " + each->text_;
    }
    return all;
}

void fail(const std::string& message, Where where) {
    throw CppUnit::Exception(CppUnit::Message(message + Context::describe_all()),
                             CppUnit::SourceLine(where.file, where.line));
}

void skip(const std::string& reason) { throw Skipped(reason); }

void check(bool holds, const char* expression, Where where) {
    if (!holds) fail(text("not true: ", expression), where);
}

void check_contains(std::string_view whole, std::string_view part, Where where) {
    if (whole.find(part) != std::string_view::npos) return;
    fail(text("\"", part, "\" is not in \"", whole, "\""), where);
}

void check_at_most(int64_t limit, int64_t actual, const char* expression, Where where) {
    if (actual > limit) fail(text(expression, " is ", actual, ", over the limit ", limit), where);
}

Verdict report(const std::exception& thrown) {
    if (const auto* skipped = dynamic_cast<const Skipped*>(&thrown)) {
        record_skip(skipped->message().shortDescription());
        return Verdict::skip;
    }
    const auto* failure = dynamic_cast<const CppUnit::Exception*>(&thrown);
    if (failure != nullptr && failure->sourceLine().isValid()) {
        std::fprintf(stderr, "%s:%d: ", failure->sourceLine().fileName().c_str(),
                     failure->sourceLine().lineNumber());
    }
    std::fprintf(stderr, "%s\n", thrown.what());
    return Verdict::fail;
}

}  // namespace dapple::test
