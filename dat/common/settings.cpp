#include "dat/common/settings.hpp"

#include <atomic>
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

// These are all the variables that uDAPL 2.1.10's cma, scm and ucm providers read, but for the two
// that configure the log.
constexpr std::array udapl_names = {
    arp_timeout_ms.name, arp_retry_count.name, route_timeout_ms.name, route_retry_count.name,
    cm_tos.name, max_inline.name, wr_max.name, ib_mtu.name, ack_timer.name, ack_retry.name,
    rnr_timer.name, rnr_retry.name, ib_sl.name, hop_limit.name, tclass.name, ib_pkey.name,
    global_routing.name, scm_netdev.name, ucm_rep_time.name, ucm_rtu_time.name, ucm_retry.name,
    ucm_drep_time.name, ucm_dreq_retry.name, ucm_wait_time.name, ucm_qp_size.name,
    // Dapple has no use for the rest.
    "DAPL_DBG_LEVEL", "DAPL_DBG_SYS_MEM", "DAPL_LOOPBACK", "DAPL_MAX_CM_RESPONSE_TIME",
    "DAPL_MAX_CM_RETRIES", "DAPL_NETWORK_NODES", "DAPL_NETWORK_PPN", "DAPL_NETWORK_PROCESS_NUM",
    "DAPL_NETWORK_TRESHOLD", "DAPL_UCM_ARRAY_BITS", "DAPL_UCM_CQ_SIZE", "DAPL_UCM_ENTRY_BITS",
    "DAPL_UCM_TIMER", "DAPL_UCM_TX_BURST"};

// Each is set once the variable of that index has been read, or warned of.
std::array<std::atomic<bool>, udapl_names.size()> udapl_seen;

std::optional<std::string_view> value_of(const char* name) {
    const char* const value = secure_getenv(name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

}  // namespace

std::optional<std::string_view> given(const Setting& setting) {
    for (size_t i = 0; i < udapl_names.size(); ++i) {
        if (std::string_view(setting.name) == udapl_names[i]) udapl_seen[i] = true;
    }
    return value_of(setting.name);
}

void warn_of_unread() {
    for (size_t i = 0; i < udapl_names.size(); ++i) {
        if (value_of(udapl_names[i]) && !udapl_seen[i].exchange(true)) {
            log::warning("%s has no effect on this provider and device; see dapple(7)",
                         udapl_names[i]);
        }
    }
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
