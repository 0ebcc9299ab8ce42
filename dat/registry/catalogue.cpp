#include "dat/registry/catalogue.hpp"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "dat/registry/builtin.hpp"
#include "dat/registry/devices.hpp"

namespace dapple::registry {

std::vector<std::string> standard_paths() {
    std::vector<std::string> paths = {"/etc/dat.conf", "/etc/rdma/dat.conf"};
    const std::string own = DAPPLE_SYSCONFDIR "/dat.conf";
    if (own != paths.front()) paths.insert(paths.begin(), own);
    return paths;
}

Source read_source(const std::string& path) { return {path, read_file(path, max_dat_conf_bytes)}; }

Source find_source(const std::vector<std::string>& paths) {
    if (const auto chosen = settings::given(settings::dat_override)) {
        return read_source(std::string(*chosen));
    }
    for (const std::string& path : paths) {
        Source source = read_source(path);
        // A file behind a directory that this user may not search does not exist for them.
        if (source.file.error == 0 || access(path.c_str(), F_OK) == 0) return source;
    }
    return {};
}

Catalogue::Catalogue(Source source) : source_(std::move(source)) {
    if (source_.file.error == 0) {
        conf_ = parse_dat_conf(source_.file.text);
    } else {
        conf_.diagnostics.push_back(
            {0, Severity::error, {}, "the file cannot be read: " + errno_text(source_.file.error)});
    }
}

std::vector<Entry> Catalogue::listed() const {
    std::vector<Entry> list;
    if (source_.path.empty()) {
        list = device_entries();
        for (Entry& entry : builtin_entries()) list.push_back(std::move(entry));
        return list;
    }
    std::set<std::tuple<std::string_view, uint32_t, uint32_t, bool>> seen;
    for (const Entry& entry : conf_.entries) {
        if (seen.emplace(entry.name, entry.major, entry.minor, entry.thread_safe).second) {
            list.push_back(entry);
        }
    }
    return list;
}

std::vector<Entry> Catalogue::entries_named(const std::string& name) const {
    const auto builtin = builtin_entry(name);
    std::vector<Entry> found = source_.path.empty() && !builtin ? device_entries() : conf_.entries;
    std::erase_if(found, [&](const Entry& entry) { return entry.name != name; });
    if (found.empty() && builtin) found.push_back(*builtin);
    return found;
}

std::vector<Entry> Catalogue::candidates(const Request& request) const {
    std::vector<Entry> found = entries_named(request.name);
    std::erase_if(found,
                  [&](const Entry& entry) { return !request.accepts(entry.major, entry.minor); });
    std::stable_partition(found.begin(), found.end(), [&](const Entry& entry) {
        return entry.thread_safe == request.thread_safe;
    });
    return found;
}

std::string Catalogue::explain_absence(const Request& request) const {
    const std::string asked = version_text(request.major, request.minor);
    if (request.major != 2) {
        return "the program asks for DAT " + asked + "; rebuild it with this library's headers";
    }
    if (const auto others = entries_named(request.name); !others.empty()) {
        const Entry& other = others.front();
        return (other.line != 0 ? place(other.line) + ": " : "") + "the entry is for DAT " +
               version_text(other.major, other.minor) + " and the program needs " + asked +
               "; use a u" + asked + " entry";
    }
    for (const Diagnostic& diagnostic : conf_.diagnostics) {
        if (diagnostic.name == request.name) {
            // A line's last diagnostic is the one that caused it to be skipped.
            const Diagnostic* last = &diagnostic;
            while (last != &conf_.diagnostics.back() && last[1].line == last->line) ++last;
            return describe(*last);
        }
    }
    if (conf_.entries.empty() && conf_.diagnostics.size() == 1) {
        return describe(conf_.diagnostics.front());
    }
    if (const size_t colon = request.name.find(':');
        colon != std::string::npos && builtin_entry(request.name.substr(0, colon))) {
        return "the colon must be followed by an interface or address, with no blank";
    }
    const std::string absence = source_.path.empty()
                                    ? "there is no dat.conf, and no device or built-in name matches"
                                    : source_.path + " has no entry of that name";
    for (const Entry& entry : listed()) {
        if (strcasecmp(entry.name.c_str(), request.name.c_str()) == 0) {
            return absence + "; did you mean \"" + entry.name + "\"?";
        }
    }
    return absence + "; datinfo lists the names, and dapl-soft needs no entry";
}

std::string Catalogue::place(size_t line) const {
    return line == 0 ? source_.path : source_.path + ':' + std::to_string(line);
}

std::string Catalogue::describe(const Diagnostic& diagnostic) const {
    const char* label = "";
    if (diagnostic.severity == Severity::warning) label = "warning: ";
    if (diagnostic.severity == Severity::error) label = "skipped: ";
    return place(diagnostic.line) + ": " + label + diagnostic.message;
}

}  // namespace dapple::registry
