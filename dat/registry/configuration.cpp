#include "dat/registry/configuration.hpp"

#include "dat/common/log.hpp"
#include "dat/registry/locks.hpp"

namespace dapple::registry {
namespace {

using Latest = std::shared_ptr<const Catalogue>;

constexpr size_t max_faults_logged = 10;

void log_faults(const Catalogue& catalogue) {
    size_t faults = 0;
    for (const Diagnostic& diagnostic : catalogue.diagnostics()) {
        if (diagnostic.severity != Severity::note && ++faults <= max_faults_logged) {
            log::error("%s", catalogue.describe(diagnostic).c_str());
        }
    }
    if (faults > max_faults_logged) {
        log::error("%s: %zu more faults; datinfo --check shows them all",
                   catalogue.source().path.c_str(), faults - max_faults_logged);
    }
}

// A pipe cannot be read twice.
bool is_spent_pipe(const Source& known) {
    return known.file.error == 0 && !known.file.regular &&
           settings::given(settings::dat_override) == known.path;
}

// What was read stays in force when DAT_OVERRIDE's file goes out of reach, as after a chdir.
bool supersedes(const Source& found, const Source& known) {
    if (found.path != known.path) return true;
    if (found.file.error != 0) return known.file.error != 0 && known.file.error != found.file.error;
    return known.file.error != 0 || found.file.text != known.file.text;
}

}  // namespace

std::shared_ptr<const Catalogue> current_catalogue() {
    log::configure(settings::dat_dbg_type, settings::dat_dbg_dest);
    // Only one thread reads at a time, since two would each get part of a pipe's text, or log a
    // fault twice.
    const std::scoped_lock lifecycle(lifecycle_lock());
    Latest known;
    {
        const std::scoped_lock lock(state_lock());
        known = singleton<Latest>();
    }
    if (known && is_spent_pipe(known->source())) return known;
    Source found = find_source();
    if (known && !supersedes(found, known->source())) return known;

    auto catalogue = std::make_shared<const Catalogue>(std::move(found));
    log_faults(*catalogue);
    const std::scoped_lock lock(state_lock());
    singleton<Latest>() = catalogue;
    return catalogue;
}

}  // namespace dapple::registry
