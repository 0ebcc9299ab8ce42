// Every counter that an object has, by name. uDAPL's numbered ones are sums of these.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "provider/core/object.hpp"

namespace dapple::ib {

struct Reading {
    const char* name;  // name and help are static strings
    const char* help;
    uint64_t value;
};

using Readings = std::vector<Reading>;

// `object` is an IA, an endpoint or an EVD. Needs the control lock.
Readings read_counters(Handle& object);

std::optional<uint64_t> value_of(const Readings& readings, std::string_view name) noexcept;

}  // namespace dapple::ib
