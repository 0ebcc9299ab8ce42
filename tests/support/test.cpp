// Registers DAPPLE_TEST functions with CppUnit, and holds what a running test may ask for.
#include "tests/support/test.hpp"

#include <cppunit/TestCase.h>
#include <cppunit/TestSuite.h>
#include <cppunit/extensions/TestFactory.h>
#include <cppunit/extensions/TestFactoryRegistry.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <new>
#include <vector>

#include "tests/support/verdict.hpp"

namespace dapple::test {
namespace {

std::vector<std::string> ia_names() {
    const char* given = std::getenv("DAPPLE_TEST_IAS");
    std::string_view rest = given != nullptr && *given != '\0' ? given : "dapl-shm,dapl-tcp";
    std::vector<std::string> names;
    for (;;) {
        const size_t comma = rest.find(',');
        names.emplace_back(rest.substr(0, comma));
        if (comma == std::string_view::npos) return names;
        rest.remove_prefix(comma + 1);
    }
}

std::string& current_ia() {
    static std::string name = ia_names().front();
    return name;
}

struct Declaration {
    std::string name;
    std::string ia;  // empty if the test is not for one
    void (*body)();
    std::vector<Condition> conditions;
};

// The values are exit statuses.
enum class Applies { yes = 0, unknown = 1, no = 77 };

// A child evaluates the condition, because every test must start from a process that has never
// opened an IA.
Applies evaluate(Condition condition, const std::string& ia) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60 * static_cast<unsigned>(slowdown()));
        current_ia() = ia;
        try {
            _exit(static_cast<int>(condition() ? Applies::yes : Applies::no));
        } catch (const std::exception& error) {
            std::fprintf(stderr, "a condition failed on %s: %s\n", ia.c_str(), error.what());
            _exit(static_cast<int>(Applies::unknown));
        }
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status)) {
        return Applies::unknown;
    }
    const auto answer = static_cast<Applies>(WEXITSTATUS(status));
    return answer == Applies::yes || answer == Applies::no ? answer : Applies::unknown;
}

Applies applies(const Declaration& declaration) {
    static std::map<std::string, std::map<Condition, Applies>> answers;
    for (const Condition condition : declaration.conditions) {
        const auto [answer, is_new] = answers[declaration.ia].try_emplace(condition);
        if (is_new) answer->second = evaluate(condition, declaration.ia);
        if (answer->second != Applies::yes) return answer->second;
    }
    return Applies::yes;
}

class FunctionCase : public CppUnit::TestCase {
public:
    explicit FunctionCase(const Declaration& declaration)
        : TestCase(declaration.name), declaration_(declaration) {}

    void runTest() override {
        if (applies(declaration_) == Applies::unknown) fail("a condition of this test failed");
        if (!declaration_.ia.empty()) current_ia() = declaration_.ia;
        declaration_.body();
    }

private:
    const Declaration& declaration_;
};

// CppUnit keeps its factories in the order of their addresses; one factory keeps ours as written.
class FunctionCases : public CppUnit::TestFactory {
public:
    FunctionCases() { CppUnit::TestFactoryRegistry::getRegistry().registerFactory(this); }

    void add(Declaration declaration) { declarations_.push_back(std::move(declaration)); }

    CppUnit::Test* makeTest() override {
        auto* suite = new CppUnit::TestSuite("functions");
        for (const Declaration& each : declarations_) {
            if (applies(each) != Applies::no) suite->addTest(new FunctionCase(each));
        }
        return suite;
    }

private:
    std::deque<Declaration> declarations_;
};

std::string stem_of(std::string_view path) {
    path.remove_prefix(path.rfind('/') + 1);
    return std::string(path.substr(0, path.rfind('.')));
}

}  // namespace

Registration::Registration(const char* file, const char* name, void (*body)(), Repeat repeat,
                           std::initializer_list<Condition> conditions) noexcept {
    static FunctionCases cases;
    const std::string full_name = text(stem_of(file), "/", name);
    if (repeat == Repeat::once) {
        cases.add({full_name, "", body, {}});
        return;
    }
    for (const std::string& ia : ia_names()) {
        cases.add({text(full_name, "/", ia), ia, body, conditions});
    }
}

const std::string& ia_name() { return current_ia(); }

uint64_t count_from_environment(const char* variable, uint64_t fallback) {
    const char* given = std::getenv(variable);
    if (given == nullptr || *given == '\0') return fallback;
    const char* end = given + std::strlen(given);
    uint64_t count = 0;
    const auto [stop, error] = std::from_chars(given, end, count);
    if (error != std::errc() || stop != end) {
        fail(text(variable, " is \"", given, "\", not a whole number"));
    }
    return count;
}

int slowdown() {
    static const uint64_t factor = count_from_environment("DAPPLE_TEST_SLOWDOWN", 1);
    return static_cast<int>(std::clamp<uint64_t>(factor, 1, 1000));
}

Bulletin& bulletin() {
    static Bulletin* const shared = [] {
        void* page = mmap(nullptr, sizeof(Bulletin), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) throw std::bad_alloc();
        return new (page) Bulletin{};
    }();
    return *shared;
}

void allow_time(std::chrono::seconds total) { bulletin().allowed_seconds = total.count(); }

void record_skip(const std::string& reason) {
    auto& out = bulletin().skip_reason;
    std::snprintf(out.data(), out.size(), "%s", reason.c_str());
}

void note(const std::string& line) {
    auto& out = bulletin().notes;
    const size_t used = std::strlen(out.data());
    std::snprintf(out.data() + used, out.size() - used, "%s\n", line.c_str());
}

}  // namespace dapple::test
