#include "dtest/datinfo/failures.hpp"

#include <algorithm>

namespace dapple::datinfo {
namespace {

void replace_all(std::string& text, const std::string& old_part, const std::string& new_part) {
    for (size_t at = 0; (at = text.find(old_part, at)) != std::string::npos;
         at += new_part.size()) {
        text.replace(at, old_part.size(), new_part);
    }
}

std::string general_reason(const registry::Catalogue& catalogue, const Adapter& adapter) {
    std::string reason = adapter.reason;
    if (!adapter.entry) return reason;
    const std::string& parameters = adapter.entry->parameters;
    replace_all(reason, catalogue.place(adapter.entry->line) + ": ", "");
    replace_all(reason, " for \"" + parameters + '"', "");
    const std::string device = parameters.substr(0, parameters.find(' '));
    if (device.empty()) return reason;
    for (const auto& [before, after] : {std::pair{" ", " "}, {" ", ";"}, {"\"", "\""}}) {
        replace_all(reason, before + device + after, std::string(before) + "<device>" + after);
    }
    return reason;
}

}  // namespace

std::vector<FailureGroup> group_failures(const registry::Catalogue& catalogue,
                                         const std::vector<Adapter>& adapters) {
    std::vector<FailureGroup> groups;
    for (const Adapter& adapter : adapters) {
        std::string reason = general_reason(catalogue, adapter);
        const auto same = std::find_if(groups.begin(), groups.end(), [&](const FailureGroup& each) {
            return each.reason == reason;
        });
        if (same != groups.end()) {
            ++same->count;
        } else {
            groups.push_back({&adapter, 1, std::move(reason)});
        }
    }
    return groups;
}

}  // namespace dapple::datinfo
