// The report for programs. datinfo(1) describes the members.
#include <nlohmann/json.hpp>

#include "dtest/datinfo/report.hpp"
#include "dtest/datinfo/unicode.hpp"

namespace dapple::datinfo {
namespace {

using Json = nlohmann::ordered_json;

// datinfo(1) promises the text \xNN for a control character or a byte that is not UTF-8, so all
// text from outside the program goes through here.
Json json(const std::string& text) { return escape_unprintable(text); }
Json json(bool value) { return value; }
Json json(int64_t value) { return value; }

Json text_or_null(const std::string& text) { return text.empty() ? Json() : json(text); }
Json line_or_null(size_t line) { return line == 0 ? Json() : Json(line); }
Json number_or_null(const std::optional<uint64_t>& value) { return value ? Json(*value) : Json(); }

Json json(const std::vector<Attribute>& attributes) {
    Json members = Json::object();
    for (const auto& [name, value] : attributes) {
        members[escape_unprintable(name)] =
            std::visit([](const auto& each) { return json(each); }, value);
    }
    return members;
}

Json json(const registry::Entry& entry) {
    return {
        {"name", json(entry.name)},
        {"line", line_or_null(entry.line)},
        {"api_version", registry::version_text(entry.major, entry.minor)},
        {"thread_safe", entry.thread_safe},
        {"library", json(entry.library)},
        {"parameters", json(entry.parameters)},
    };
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
    return {
        {"line", line_or_null(diagnostic.line)},
        {"severity", name_of(diagnostic.severity)},
        {"message", json(diagnostic.message)},
    };
}

Json json(const Adapter& adapter) {
    return {
        {"name", json(adapter.name)},
        {"entry", adapter.entry ? json(*adapter.entry) : Json()},
        {"opens", adapter.opens},
        {"falls_back", adapter.falls_back},
        {"reason", text_or_null(adapter.reason)},
        {"provider", text_or_null(adapter.provider)},
        {"device", text_or_null(adapter.device)},
        {"address", text_or_null(adapter.address)},
        {"listens_on", text_or_null(adapter.listens_on)},
        {"attributes", json(adapter.attributes)},
        {"extensions", json(adapter.extensions)},
    };
}

Json json(const SettingState& state) {
    return {
        {"name", state.setting->name},        {"value", json(state.value)},
        {"default", state.setting->fallback}, {"from_environment", state.from_environment},
        {"help", state.setting->help},
    };
}

Json json(const Limit& limit) {
    return {
        {"name", limit.name},
        {"unit", limit.unit},
        {"soft", number_or_null(limit.soft)},
        {"hard", number_or_null(limit.hard)},
    };
}

Json json(const SharedMemoryPath& path) {
    return {
        {"name", path.name},
        {"works", path.obstacle.empty()},
        {"reason", text_or_null(path.obstacle)},
    };
}

Json json(const registry::Device& device);

template <typename Item>
Json array(const std::vector<Item>& items) {
    Json all = Json::array();
    for (const Item& item : items) all.push_back(json(item));
    return all;
}

Json json(const registry::Device& device) {
    return {
        {"name", json(device.name)},
        {"interfaces", array(device.interfaces)},
        {"usable", device.usable},
    };
}

Json json(const registry::Catalogue& catalogue) {
    return {
        {"path", text_or_null(catalogue.source().path)},
        {"entries", array(catalogue.entries())},
        {"diagnostics", array(catalogue.diagnostics())},
    };
}

}  // namespace

std::string report_json(const Report& report) {
    const Json whole = {
        {"version", PACKAGE_VERSION},
        {"registry", json(report.registry_path)},
        {"dat_conf", json(report.catalogue)},
        {"devices", array(report.devices)},
        {"adapters", array(report.adapters)},
        {"interfaces", array(report.interfaces)},
        {"settings", array(report.environment.settings)},
        {"warnings", array(report.environment.warnings)},
        {"limits", array(report.limits)},
        {"shared_memory", array(report.shared_memory)},
    };
    return whole.dump();
}

std::string check_json(const registry::Catalogue& catalogue) { return json(catalogue).dump(); }

}  // namespace dapple::datinfo
