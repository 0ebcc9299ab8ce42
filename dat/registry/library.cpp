#include "dat/registry/library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "dat/registry/files.hpp"

namespace dapple::registry {
namespace {

// Makes libdat2's symbols global, and returns its directory. Providers import the registry's
// functions without naming libdat2, which fails if a program loaded it with RTLD_LOCAL.
std::string publish_self() {
    Dl_info self{};
    if (dladdr(reinterpret_cast<void*>(&publish_self), &self) == 0) return {};
    void* const handle = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    if (handle == nullptr) return {};
    std::array<char, PATH_MAX> origin{};  // unlike dli_fname, this survives a chdir
    dlinfo(handle, RTLD_DI_ORIGIN, origin.data());
    dlclose(handle);
    return origin.data();
}

// Only a static link can hide the registry from the providers.
bool registry_is_visible() { return dlsym(RTLD_DEFAULT, "dat_registry_add_provider") != nullptr; }

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Tests whether more address space is free than a provider and its dependencies need.
bool has_address_space() {
    constexpr size_t size = 16 << 20;
    void* const room = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return errno != ENOMEM;
    munmap(room, size);
    return true;
}

// The errno of the shortage behind a failed dlopen, or zero. The loader ends its message with the
// cause if it could not open a file, but gives none if it could not map one.
int shortage_behind(const std::string& complaint) {
    for (const int number : shortages) {
        if (complaint.ends_with(errno_text(number))) return number;
    }
    return has_address_space() ? 0 : ENOMEM;
}

}  // namespace

Library::Library(const std::string& name) {
    const std::string home = publish_self();
    const bool beside = name.find('/') == std::string::npos && exists(home + '/' + name);
    const std::string path = beside && !home.empty() ? home + '/' + name : name;

    handle_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!handle_) {
        const char* const text = dlerror();
        const std::string complaint = text != nullptr ? text : "";
        // The loader's message starts with the file at fault: a full path once a search has found
        // it, or the name of a dependency.
        absent_ = path.find('/') == std::string::npos ? complaint.starts_with(path + ": ") &&
                                                            complaint.ends_with(errno_text(ENOENT))
                                                      : !exists(path);
        if (!absent_) fail_if_shortage(shortage_behind(complaint), "load " + name);
        problem_ = absent_ ? "the library " + name + " is not installed"
                           : "the library " + name + " does not load: " + complaint;
        if (!absent_ && !registry_is_visible()) {
            problem_ +=
                "; a program with libdat2.a must be linked with the flags of "
                "`pkg-config --static --libs dat2`, and without -static";
        }
        return;
    }
    init_ =
        reinterpret_cast<DAT_PROVIDER_INIT_FUNC>(dlsym(handle_.get(), DAT_PROVIDER_INIT_FUNC_STR));
    fini_ =
        reinterpret_cast<DAT_PROVIDER_FINI_FUNC>(dlsym(handle_.get(), DAT_PROVIDER_FINI_FUNC_STR));
    if (init_ == nullptr) {
        handle_.reset();
        problem_ = name + " is not a DAT provider: it lacks " DAT_PROVIDER_INIT_FUNC_STR;
        return;
    }
    if (Dl_info found{}; dladdr(reinterpret_cast<void*>(init_), &found) != 0) {
        log::trace(log::Topic::utility, "%s is %s", name.c_str(), found.dli_fname);
    }
}

void Library::init(const DAT_PROVIDER_INFO& info, const std::string& parameters) const {
    init_(&info, parameters.c_str());
}

void Library::fini(const DAT_PROVIDER_INFO& info) const {
    if (fini_ != nullptr) fini_(&info);
}

void Library::Unload::operator()(void* handle) const { dlclose(handle); }

}  // namespace dapple::registry
