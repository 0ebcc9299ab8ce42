// plugin-host LIBDAT2 NAME...: loads the registry as MPI libraries do, by dlopen with RTLD_LOCAL.
// Opens each name, and prints the test provider's library and parameters or else the error code.
#include <dat2/udat.h>
#include <dlfcn.h>

#include <cstdio>

#define LOOK_UP(name) reinterpret_cast<decltype(&(name))>(dlsym(registry, #name))

int main(int argc, char** argv) {
    for (int index = 2; index < argc; ++index) {
        void* const registry = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (registry == nullptr) {
            std::puts(dlerror());
            return 1;
        }
        DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
        const DAT_RETURN code = LOOK_UP(dat_ia_openv)(argv[index], 8, &evd, &ia, 2, 0, DAT_FALSE);
        if (code == DAT_SUCCESS) {
            DAT_IA_ATTR attr{};
            LOOK_UP(dat_ia_query)(ia, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr);
            LOOK_UP(dat_ia_close)(ia, DAT_CLOSE_ABRUPT_FLAG);
            std::printf("%s: %s (%s)\n", argv[index], attr.vendor_name, attr.adapter_name);
        } else {
            std::printf("%s: 0x%08x\n", argv[index], code);
        }
        dlclose(registry);
    }
    return 0;
}
