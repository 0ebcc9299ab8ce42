#include "dtest/datinfo/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace dapple::datinfo {
namespace {

// Levenshtein's distance.
size_t edits_between(std::string_view a, std::string_view b) {
    std::vector<size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j < row.size(); ++j) {
            const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
}

// The warning, if any, for a variable that is not a setting.
std::optional<std::string> suspicion(const std::string& name) {
    constexpr size_t most_edits = 3;
    std::string upper = name;
    std::transform(upper.begin(), upper.end(), upper.begin(),
                   [](unsigned char letter) { return std::toupper(letter); });
    if (!upper.starts_with('D') && !upper.starts_with("UD")) return std::nullopt;

    const char* nearest = nullptr;
    size_t fewest = most_edits + 1;
    for (const settings::Setting* setting : settings::all) {
        if (name == setting->name) return std::nullopt;
        if (const size_t edits = edits_between(upper, setting->name); edits < fewest) {
            fewest = edits;
            nearest = setting->name;
        }
    }
    if (nearest != nullptr) return name + " is not a setting; did you mean " + nearest + '?';
    if (upper.starts_with("DAT_") || upper.starts_with("DAPL_")) {
        return name + " is not a setting of Dapple's, which ignores it";
    }
    return std::nullopt;
}

}  // namespace

Environment examine_environment() {
    Environment result;
    for (const settings::Setting* setting : settings::all) {
        SettingState state{setting, setting->fallback};
        if (const auto value = settings::given(*setting)) {
            if (const auto problem = settings::why_invalid(*setting, *value)) {
                result.warnings.push_back(std::string(setting->name) + '=' + std::string(*value) +
                                          " is ignored: " + *problem);
            } else {
                state = {setting, std::string(*value), true};
            }
        }
        result.settings.push_back(state);
    }
    for (char** variable = environ; *variable != nullptr; ++variable) {
        const std::string_view assignment = *variable;
        if (auto warning = suspicion(std::string(assignment.substr(0, assignment.find('='))))) {
            result.warnings.push_back(std::move(*warning));
        }
    }
    return result;
}

}  // namespace dapple::datinfo
