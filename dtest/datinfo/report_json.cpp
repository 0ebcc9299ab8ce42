// The report for programs. datinfo(1) describes the members.
#include <utility>

#include "dtest/datinfo/report.hpp"
#include "dtest/datinfo/unicode.hpp"

namespace dapple::datinfo {
namespace {

// Text that is JSON already, which no string becomes by accident.
struct Json {
    std::string text;
};

using Members = std::vector<std::pair<std::string, Json>>;

Json null() { return {"null"}; }
Json json(bool value) { return {value ? "true" : "false"}; }
Json json(int64_t value) { return {std::to_string(value)}; }
Json json(uint64_t value) { return {std::to_string(value)}; }
Json json(const std::optional<uint64_t>& value) { return value ? json(*value) : null(); }

Json json(const std::string& value) {
    std::string text = "\"";
    for (const char byte : escape_unprintable(value)) {
        if (byte == '"' || byte == '\\') text += '\\';
        text += byte;
    }
    return {text + '"'};
}

Json json(const char* value) { return json(std::string(value)); }
Json json_or_null(const std::string& value) { return value.empty() ? null() : json(value); }

Json object(const Members& members) {
    std::string text;
    for (const auto& [name, value] : members) {
        text += (text.empty() ? "" : ", ") + json(name).text + ": " + value.text;
    }
    return {'{' + text + '}'};
}

Json json(const std::vector<Attribute>& attributes) {
    Members members;
    for (const auto& [name, value] : attributes) {
        members.emplace_back(name, std::visit([](const auto& each) { return json(each); }, value));
    }
    return object(members);
}

Json json(const registry::Entry& entry) {
    return object({
        {"name", json(entry.name)},
        {"line", entry.line == 0 ? null() : json(uint64_t{entry.line})},
        {"api_version", json(registry::version_text(entry.major, entry.minor))},
        {"thread_safe", json(entry.thread_safe)},
        {"library", json(entry.library)},
        {"parameters", json(entry.parameters)},
    });
}

const char* name_of(registry::Severity severity) {
    switch (severity) {
        case registry::Severity::note: return "note";
        case registry::Severity::warning: return "warning";
        case registry::Severity::error: break;
    }
    return "error";
}

Json json(const registry::Diagnostic& diagnostic) {
    return object({
        {"line", diagnostic.line == 0 ? null() : json(uint64_t{diagnostic.line})},
        {"severity", json(name_of(diagnostic.severity))},
        {"message", json(diagnostic.message)},
    });
}

Json json(const Adapter& adapter) {
    return object({
        {"name", json(adapter.name)},
        {"entry", adapter.entry ? json(*adapter.entry) : null()},
        {"opens", json(adapter.opens)},
        {"falls_back", json(adapter.falls_back)},
        {"reason", json_or_null(adapter.reason)},
        {"provider", json_or_null(adapter.provider)},
        {"device", json_or_null(adapter.device)},
        {"address", json_or_null(adapter.address)},
        {"attributes", json(adapter.attributes)},
        {"extensions", json(adapter.extensions)},
    });
}

Json json(const SettingState& state) {
    return object({
        {"name", json(state.setting->name)},
        {"value", json(state.value)},
        {"default", json(state.setting->fallback)},
        {"from_environment", json(state.from_environment)},
        {"help", json(state.setting->help)},
    });
}

Json json(const Limit& limit) {
    return object({
        {"name", json(limit.name)},
        {"unit", json(limit.unit)},
        {"soft", json(limit.soft)},
        {"hard", json(limit.hard)},
    });
}

Json json(const SharedMemoryPath& path) {
    return object({
        {"name", json(path.name)},
        {"works", json(path.obstacle.empty())},
        {"reason", json_or_null(path.obstacle)},
    });
}

Json json(const registry::Device& device);

template <typename Item>
Json array(const std::vector<Item>& items) {
    std::string text;
    for (const Item& item : items) text += (text.empty() ? "" : ", ") + json(item).text;
    return {'[' + text + ']'};
}

Json json(const registry::Device& device) {
    return object({
        {"name", json(device.name)},
        {"interfaces", array(device.interfaces)},
        {"usable", json(device.usable)},
    });
}

Json json(const registry::Catalogue& catalogue) {
    return object({
        {"path", json_or_null(catalogue.source().path)},
        {"entries", array(catalogue.entries())},
        {"diagnostics", array(catalogue.diagnostics())},
    });
}

}  // namespace

std::string report_json(const Report& report) {
    const Json whole = object({
        {"version", json(PACKAGE_VERSION)},
        {"registry", json(report.registry_path)},
        {"dat_conf", json(report.catalogue)},
        {"devices", array(report.devices)},
        {"adapters", array(report.adapters)},
        {"settings", array(report.environment.settings)},
        {"warnings", array(report.environment.warnings)},
        {"limits", array(report.limits)},
        {"shared_memory", array(report.shared_memory)},
    });
    return whole.text;
}

std::string check_json(const registry::Catalogue& catalogue) { return json(catalogue).text; }

}  // namespace dapple::datinfo
