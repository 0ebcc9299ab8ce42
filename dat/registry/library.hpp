// A provider's shared library.
#pragma once

#include <dat2/dat_registry.h>

#include <memory>
#include <string>

namespace dapple::registry {

class Library {
public:
    Library() = default;

    // A bare name is looked for beside libdat2 and then by dlopen's rules. Never call this or the
    // destructor under a registry lock: constructors run under the dynamic linker's lock, and may
    // call the registry. Throws Failure if descriptors or memory have run out.
    explicit Library(const std::string& name);

    bool loaded() const { return handle_ != nullptr; }
    bool same_as(const Library& other) const { return handle_ == other.handle_; }

    // For a library that did not load, these give the reason, and whether it is that the file does
    // not exist.
    const std::string& problem() const { return problem_; }
    bool absent() const { return absent_; }

    void init(const DAT_PROVIDER_INFO& info, const std::string& parameters) const;
    void fini(const DAT_PROVIDER_INFO& info) const;

private:
    struct Unload {
        void operator()(void* handle) const;
    };

    std::unique_ptr<void, Unload> handle_;
    DAT_PROVIDER_INIT_FUNC init_ = nullptr;
    DAT_PROVIDER_FINI_FUNC fini_ = nullptr;
    std::string problem_;
    bool absent_ = false;
};

}  // namespace dapple::registry
