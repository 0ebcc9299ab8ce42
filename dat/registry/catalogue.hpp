// The available IA names. Finds dat.conf, and says which entries serve a name or why none does.
#pragma once

#include <string>
#include <vector>

#include "dat/registry/dat_conf.hpp"
#include "dat/registry/files.hpp"

namespace dapple::registry {

struct Source {
    std::string path;  // empty where there is no dat.conf
    FileText file;
};

// Where dat.conf is looked for when DAT_OVERRIDE is not set.
std::vector<std::string> standard_paths();

Source read_source(const std::string& path);

// Reads DAT_OVERRIDE's file, or else the first of `paths` that exists.
Source find_source(const std::vector<std::string>& paths = standard_paths());

struct Request {
    std::string name;
    uint32_t major = 2;
    uint32_t minor = 0;
    bool thread_safe = false;

    // Only 2.x providers have a compatible call table, and a later minor version includes the
    // earlier ones.
    bool accepts(uint32_t offered_major, uint32_t offered_minor) const {
        return major == 2 && offered_major == 2 && offered_minor >= minor;
    }
};

class Catalogue {
public:
    explicit Catalogue(Source source);

    const Source& source() const { return source_; }
    const std::vector<Entry>& entries() const { return conf_.entries; }
    const std::vector<Diagnostic>& diagnostics() const { return conf_.diagnostics; }

    // The provider list: the file's entries without their alternatives or, with no file, the
    // devices present and then the built-in names.
    std::vector<Entry> listed() const;

    // The entries that could serve `request`, best first.
    std::vector<Entry> candidates(const Request& request) const;

    // Explains why candidates() is empty.
    std::string explain_absence(const Request& request) const;

    // "file:line", or only the file for line 0.
    std::string place(size_t line) const;

    // The whole message for a diagnostic, with its place and its consequence.
    std::string describe(const Diagnostic& diagnostic) const;

private:
    std::vector<Entry> entries_named(const std::string& name) const;

    Source source_;
    DatConf conf_;
};

}  // namespace dapple::registry
