// Opens each IA as a program would, and records what it says of itself or why it fails.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dat/registry/catalogue.hpp"

namespace dapple::datinfo {

struct Attribute {
    std::string name;
    std::variant<std::string, int64_t, bool> value;
};

struct Adapter {
    std::string name;
    std::optional<registry::Entry> entry;
    bool opens = false;
    bool falls_back = false;  // it opens only through DAPL_FALLBACK
    std::string reason;       // why its own entry does not open
    std::string provider;     // the path of the library that serves it
    std::string device;
    std::string address;
    std::string listens_on;  // addresses and wildcards, separated by commas
    std::vector<Attribute> attributes;
    std::vector<Attribute> extensions;  // the provider's named attributes
};

// Gives, for example, "dapl-soft at 192.0.2.1, listening on 0.0.0.0".
std::string describe_place(const std::string& device, const std::string& address,
                           const std::string& listens_on);

// With no `names`: every listed entry, and the built-in names. Changes the environment.
std::vector<Adapter> probe_adapters(const registry::Catalogue& catalogue,
                                    const std::vector<std::string>& names);
// The names that open the software provider on each interface that another host could reach. It
// follows probe_adapters().
std::vector<Adapter> probe_interfaces();

}  // namespace dapple::datinfo
