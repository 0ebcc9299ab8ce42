// A scratch directory with a dat.conf of the test's own, and IAs opened from it.
#pragma once

#include <dat2/dapple.h>

#include <string>

#include "tests/registry/test_provider.hpp"

namespace dapple::test {

inline constexpr DAT_RETURN not_registered = 0x800a0064;
inline constexpr DAT_RETURN bad_ia_handle = 0x8005000b;

class Site {
public:
    // Points DAT_OVERRIDE at a file that holds `dat_conf`.
    explicit Site(const std::string& dat_conf = {});
    ~Site();
    Site(const Site&) = delete;
    Site& operator=(const Site&) = delete;

    std::string path(const std::string& name = "dat.conf") const { return root_ + '/' + name; }
    // Makes the directories on the way.
    void write(const std::string& name, const std::string& text) const;

private:
    std::string root_;
};

// The path of a file, given from the top of the build tree.
std::string built_file(const std::string& name);

// The test provider's path.
std::string test_library();

// A dat.conf line, with its ending.
std::string entry_line(const std::string& name, const std::string& parameters = "ok",
                       const std::string& library = test_library(),
                       const std::string& middle = "u2.0 nonthreadsafe default");

DAT_RETURN try_open(const char* name, DAT_IA_HANDLE* ia = nullptr,
                    DAT_BOOLEAN thread_safe = DAT_FALSE);
DAT_IA_HANDLE must_open(const char* name, DAT_BOOLEAN thread_safe = DAT_FALSE);
DAT_RETURN close_abruptly(DAT_IA_HANDLE ia);

// The IA parameters that the test provider got for this IA.
std::string parameters_of(DAT_IA_HANDLE ia);

// Also keeps the test provider loaded from then on.
ProviderCounts& provider_counts();

size_t count_lines(const std::string& text);

}  // namespace dapple::test
