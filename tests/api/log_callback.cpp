// dapple_set_log_callback.
#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "tests/api/fixtures.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Takes the log while it lives. Each line is kept as "TOPIC TEXT\n", once `on_line` has returned.
class Log {
public:
    explicit Log(std::function<void()> on_line = [] {}) : on_line_(std::move(on_line)) {
        const auto take = [](void* self, DAT_UINT32 topic, const char* line) {
            Log& log = *static_cast<Log*>(self);
            log.on_line_();
            log.lines_ += text(topic, " ", line, "\n");
        };
        CHECK_OK(dapple_set_log_callback(take, this));
    }
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;
    ~Log() { dapple_set_log_callback(nullptr, nullptr); }

    const std::string& finish() {
        CHECK_OK(dapple_set_log_callback(nullptr, nullptr));
        return lines_;
    }

private:
    std::function<void()> on_line_;
    std::string lines_;
};

void fail_to_open(const char* name) {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_PROVIDER_NOT_FOUND, dat_ia_open(name, 8, &async, &ia));
}

// The provider logs this under the control lock.
void ask_for_too_deep_an_srq(const Adapter& adapter) {
    DAT_SRQ_ATTR attributes{INT32_MAX, 1, 0};
    DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_srq_create(adapter.ia, adapter.pz, &attributes, &srq));
}

DAPPLE_IA_TEST(lines_go_to_the_callback_in_place_of_stderr) {
    const Adapter adapter;
    const Capture errors(STDERR_FILENO);
    Log log;
    fail_to_open("no\nsuch");
    ask_for_too_deep_an_srq(adapter);
    const std::string lines = log.finish();
    CHECK(lines.starts_with(text(DAPPLE_LOG_ERROR, R"( cannot open "no\x0asuch")")));
    CHECK_CONTAINS(lines, text("\n", DAPPLE_LOG_ERROR, " dat_srq_create: an SRQ of"));
    CHECK_EQUAL("", errors.text());

    ask_for_too_deep_an_srq(adapter);
    CHECK_CONTAINS(errors.text(), "an SRQ of");
    CHECK_RETURNS(DAT_INVALID_STATE, dapple_report_log_line(DAPPLE_LOG_ERROR, "unheard"));
    CHECK_CODE(bad_argument(2), dapple_report_log_line(DAPPLE_LOG_ERROR, nullptr));
}

DAPPLE_IA_TEST(the_callback_may_make_calls_that_take_the_lock_of_its_line) {
    const Adapter adapter;
    const Capture errors(STDERR_FILENO);
    DAT_RETURN replaced = DAT_SUCCESS;
    Log log([&] {
        ask_for_too_deep_an_srq(adapter);
        replaced = dapple_set_log_callback(nullptr, nullptr);
    });
    ask_for_too_deep_an_srq(adapter);
    sleep_until([&] { return errors.text().find("replace itself") != std::string::npos; },
                "the callback");
    const std::string lines = log.finish();
    CHECK_EQUAL(lines.size() - 1, lines.find('\n'));
    CHECK_CONTAINS(errors.text(), "an SRQ of");
    CHECK_RETURNS(DAT_INVALID_STATE, replaced);
}

DAPPLE_TEST(a_blocked_callback_holds_nobody_up_and_learns_what_it_missed) {
    std::mutex gate;
    gate.lock();
    Log log([&] { const std::lock_guard pass(gate); });
    for (int line = 1; line <= 300; ++line) {
        CHECK_OK(dapple_report_log_line(DAPPLE_LOG_ERROR, text("line ", line).c_str()));
    }
    gate.unlock();
    CHECK_CONTAINS(log.finish(), text("line 256\n", DAPPLE_LOG_WARNING, " 44 lines were dropped"));
}

DAPPLE_TEST(exit_waits_for_the_queued_lines) {
    const Capture output(STDOUT_FILENO);
    Peer([](Channel&) {
        const auto slowly = [](void*, DAT_UINT32, const char* line) {
            settle();
            dprintf(STDOUT_FILENO, "taken: %s\n", line);
        };
        CHECK_OK(dapple_set_log_callback(slowly, nullptr));
        fail_to_open("nowhere");
        std::exit(0);
    }).join();
    CHECK_CONTAINS(output.text(), R"(taken: cannot open "nowhere")");
}

DAPPLE_TEST(a_forked_child_logs_to_stderr) {
    if (DAPPLE_SANITIZED) skip("the sanitizers do not support a fork among threads");
    const Capture errors(STDERR_FILENO);
    Log log;
    Peer([](Channel&) { fail_to_open("nowhere"); }).join();
    CHECK_CONTAINS(errors.text(), R"(cannot open "nowhere")");
    CHECK_EQUAL("", log.finish());
}

}  // namespace
}  // namespace dapple::test
