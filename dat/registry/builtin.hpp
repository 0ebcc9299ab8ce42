// Dapple's provider libraries, and the IA names that need no dat.conf.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dat/registry/dat_conf.hpp"

namespace dapple::registry {

inline constexpr const char* verbs_library = "libdaplofa.so.2";
inline constexpr const char* soft_library = "libdaplsoft.so.2";

// Returns the entries for dapl-soft, dapl-shm and dapl-tcp.
std::vector<Entry> builtin_entries();

// Returns the entry for a built-in name, which may end in ":interface" or ":address".
std::optional<Entry> builtin_entry(const std::string& name);

// Returns dapl-soft's entry under another name.
Entry fallback_entry(const std::string& name);

}  // namespace dapple::registry
