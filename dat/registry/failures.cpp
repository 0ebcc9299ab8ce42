#include "dat/registry/failures.hpp"

#include <array>
#include <atomic>
#include <set>

#include "dat/common/log.hpp"
#include "dat/registry/locks.hpp"

namespace dapple::registry {
namespace {

constexpr uint64_t max_failures_logged = 4;

thread_local std::array<char, 1024> last_failure{};
std::atomic<uint64_t> failures{0};

struct LoggedFallbacks : std::set<std::string> {};

}  // namespace

void set_failure_text(std::string_view text) noexcept {
    last_failure[text.copy(last_failure.data(), last_failure.size() - 1)] = '\0';
}

const char* failure_text() noexcept { return last_failure.data(); }

void log_failure() noexcept {
    const uint64_t earlier = failures++;
    if (earlier < max_failures_logged || log::enabled(log::Topic::warning)) {
        log::error("%s", failure_text());
    } else if (earlier == max_failures_logged) {
        log::error("further failed opens are not logged; run datinfo, or set DAT_DBG_TYPE=3");
    }
}

void log_fallback(const std::string& name, const std::string& reason) {
    {
        const std::scoped_lock lock(state_lock());
        if (!singleton<LoggedFallbacks>().insert(name).second) return;
    }
    log::error("DAPL_FALLBACK=soft: \"%s\" is served by the software provider, because %s",
               name.c_str(), reason.c_str());
}

}  // namespace dapple::registry
