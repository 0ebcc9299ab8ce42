// Macros for a preloaded library that replaces DAT functions and calls the real ones.
#pragma once

#include <dat2/udat.h>
#include <dlfcn.h>

#define INTERPOSED extern "C" [[gnu::visibility("default")]] DAT_RETURN
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))
