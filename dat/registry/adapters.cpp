#include "dat/registry/adapters.hpp"

#include <algorithm>
#include <array>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "dat/registry/builtin.hpp"
#include "dat/registry/configuration.hpp"
#include "dat/registry/devices.hpp"
#include "dat/registry/failures.hpp"
#include "dat/registry/files.hpp"
#include "dat/registry/handles.hpp"
#include "dat/registry/providers.hpp"

namespace dapple::registry {
namespace {

// Programs expect this one code for every cause; the explanation tells them apart.
constexpr DAT_RETURN not_found = error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);

bool names_library(const Entry& entry, std::string_view stem) {
    return std::string_view(entry.library).substr(entry.library.rfind('/') + 1).starts_with(stem);
}

bool is_soft(const Entry& entry) { return names_library(entry, "libdaplsoft."); }

// These differ from openib_cma only in how they connect, so it can serve their devices.
bool is_scm_or_ucm(const Entry& entry) {
    return names_library(entry, "libdaploscm.") || names_library(entry, "libdaploucm.") ||
           names_library(entry, "libdaplscm.") || names_library(entry, "libdaplucm.");
}

// Returns advice for when no entry's library loads. There is none if an entry already names one of
// Dapple's libraries.
std::string library_advice(const std::vector<Entry>& entries) {
    static constexpr std::array<std::string_view, 4> libraries{verbs_library, "libdaploscm.so.2",
                                                               "libdaploucm.so.2", soft_library};
    const auto ours = [](const Entry& entry) {
        return std::ranges::count(libraries, entry.library) != 0;
    };
    if (std::any_of(entries.begin(), entries.end(), ours)) return {};
    std::string list;
    for (const std::string_view library : libraries)
        list.append(list.empty() ? "" : ", ").append(library);
    return "; Dapple's providers are " + list;
}

// Whether the code means a missing device, rather than a bad argument or a shortage of resources,
// which a fallback must not hide.
bool means_no_device(DAT_RETURN code) {
    const DAT_RETURN type = DAT_GET_TYPE(code);
    return type == DAT_PROVIDER_NOT_FOUND || type == DAT_INVALID_ADDRESS ||
           type == DAT_INTERNAL_ERROR;
}

// One dat_ia_open, up to publishing the IA's number. Each step either completes the open or throws
// Failure.
class Opening {
public:
    Opening(const Request& request, const OpenCall& open)
        : request_(request), open_(open), number_(reserve_ia_number()) {
        if (number_ == nullptr) {
            fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
                 "the process has %zu IAs open, which is the limit", size_t{ia_number_limit - 1});
        }
    }
    ~Opening() {
        if (!published_) release_ia_number(number_);
    }
    Opening(const Opening&) = delete;
    Opening& operator=(const Opening&) = delete;

    DAT_IA_HANDLE run() {
        catalogue_ = current_catalogue();
        if (ProviderUse registered = use_registered_provider(request_)) {
            open_with(std::move(registered), {}, "the program's own provider");
            return number_;
        }
        const auto entries = catalogue_->candidates(request_);
        try {
            if (entries.empty()) {
                const Source& source = catalogue_->source();
                fail_if_shortage(source.file.error, "read " + source.path);
                throw Failure(not_found, catalogue_->explain_absence(request_));
            }
            open_first_loadable(entries);
        } catch (const Failure& failure) {
            if (!may_fall_back(failure, entries)) throw;
            open_first_loadable({fallback_entry(request_.name)});
            log_fallback(request_.name, failure.what());
        }
        return number_;
    }

private:
    bool may_fall_back(const Failure& failure, const std::vector<Entry>& entries) const {
        return means_no_device(failure.code()) && request_.accepts(2, 0) &&
               std::none_of(entries.begin(), entries.end(), is_soft) &&
               settings::read_text(settings::fallback) == "soft";
    }

    // The first library that loads decides the outcome; later entries are not tried.
    void open_first_loadable(const std::vector<Entry>& entries) {
        std::string problems;
        const Entry* replaceable = nullptr;
        for (const Entry& entry : entries) {
            Library library(entry.library);
            if (library.loaded()) return open_entry(entry, std::move(library), entry.library);
            if (replaceable == nullptr && library.absent() && is_scm_or_ucm(entry)) {
                replaceable = &entry;
            }
            problems += (problems.empty() ? "" : "; ") + prefix(entry) + library.problem();
        }
        if (replaceable == nullptr) throw Failure(not_found, problems + library_advice(entries));

        Library substitute(verbs_library);
        if (!substitute.loaded()) throw Failure(not_found, problems + "; " + substitute.problem());
        open_entry(*replaceable, std::move(substitute),
                   std::string(verbs_library)
                       .append(" (for the absent ")
                       .append(replaceable->library)
                       .append(")"));
    }

    void open_entry(const Entry& entry, Library library, const std::string& label) {
        const std::string who = prefix(entry) + label;
        set_failure_text({});
        ProviderUse provider = use_provider(entry, std::move(library));
        if (!provider) {
            throw Failure(not_found, who + ": " + reason(entry.parameters, "it declines"));
        }
        open_with(std::move(provider), entry.parameters, who);
    }

    void open_with(ProviderUse provider, const std::string& parameters, const std::string& who) {
        std::string name = request_.name;  // the slot's argument is not const
        DAT_HANDLE object = nullptr;
        set_failure_text({});
        const DAT_RETURN code = open_(*provider->table, name.data(), object);
        if (code != DAT_SUCCESS) {
            const char* type = nullptr;
            const char* subtype = nullptr;
            dat_strerror(code, &type, &subtype);
            const std::string answer = std::string("it returns ") + type;
            const bool explain = *failure_text() != '\0' || means_no_device(code);
            throw Failure(
                code, who + ": " + (explain ? reason(parameters, answer) : answer + ' ' + subtype));
        }
        publish_ia(number_, object, provider.release());
        published_ = true;
        log::trace(log::Topic::utility, "opened \"%s\" by %s", name.c_str(), who.c_str());
    }

    // Prefers the reason that the provider reported, if it gave one.
    static std::string reason(const std::string& parameters, const std::string& answer) {
        if (*failure_text() != '\0') return failure_text();
        return answer + " for \"" + parameters + "\": " + describe_devices(parameters);
    }

    std::string prefix(const Entry& entry) const {
        return entry.line == 0 ? std::string() : catalogue_->place(entry.line) + ": ";
    }

    const Request& request_;
    const OpenCall& open_;
    DAT_HANDLE number_;
    bool published_ = false;
    std::shared_ptr<const Catalogue> catalogue_;
};

}  // namespace

DAT_RETURN open_adapter(const Request& request, const OpenCall& open, DAT_IA_HANDLE& ia) {
    try {
        ia = Opening(request, open).run();
        set_failure_text({});
        return DAT_SUCCESS;
    } catch (const Failure& failure) {
        set_failure_text("cannot open \"" + request.name + "\": " + failure.what());
        log_failure();
        return failure.code();
    }
}

DAT_RETURN close_adapter(DAT_IA_HANDLE ia, const CloseCall& close) {
    const Uncancellable uncancellable;
    const tsan::ControlCall annotated;
    DAT_HANDLE number = ia_number(ia);
    ProviderUse provider(claim_ia(number));
    if (!provider) return error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);

    DAT_HANDLE object = ia_object(number);
    const DAT_RETURN code = close(object);
    if (code == DAT_SUCCESS) {
        release_ia_number(number);
    } else {
        publish_ia(number, object, provider.release());
    }
    return code;
}

}  // namespace dapple::registry
