// The settings in force, and the variables that look like settings but are not.
#pragma once

#include <string>
#include <vector>

#include "dat/common/settings.hpp"

namespace dapple::datinfo {

struct SettingState {
    const settings::Setting* setting;
    std::string value;  // the one in force
    bool from_environment = false;
};

struct Environment {
    std::vector<SettingState> settings;
    std::vector<std::string> warnings;
};

Environment examine_environment();

}  // namespace dapple::datinfo
