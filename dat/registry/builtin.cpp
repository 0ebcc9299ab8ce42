#include "dat/registry/builtin.hpp"

#include <array>

namespace dapple::registry {
namespace {

struct Builtin {
    const char* name;
    const char* parameter_tail;
    bool is_listed = true;  // Open MPI takes every listed IA for a rail
};

constexpr std::array builtins = {
    Builtin{"dapl-soft", " 0"},
    Builtin{"dapl-shm", " 0 shm"},
    Builtin{"dapl-tcp", " 0 tcp"},
    Builtin{"dapl-flow", " 0 flow", false},
};

constexpr const char* loopback = "127.0.0.1";

Entry soft_entry(const std::string& name, const std::string& address, const Builtin& kind) {
    return {.name = name, .library = soft_library, .parameters = address + kind.parameter_tail};
}

}  // namespace

std::vector<Entry> builtin_entries() {
    std::vector<Entry> entries;
    entries.reserve(builtins.size());
    for (const Builtin& kind : builtins) {
        if (kind.is_listed) entries.push_back(soft_entry(kind.name, loopback, kind));
    }
    return entries;
}

std::optional<Entry> builtin_entry(const std::string& name) {
    const size_t colon = name.find(':');
    const std::string address = colon == std::string::npos ? loopback : name.substr(colon + 1);
    // A blank in the address would add further words to the IA parameters.
    if (address.empty() || address.find_first_of(" \t\n\v\f\r") != std::string::npos) {
        return std::nullopt;
    }
    for (const Builtin& kind : builtins) {
        if (name.compare(0, colon, kind.name) == 0) return soft_entry(name, address, kind);
    }
    return std::nullopt;
}

Entry fallback_entry(const std::string& name) {
    return soft_entry(name, loopback, builtins.front());
}

}  // namespace dapple::registry
