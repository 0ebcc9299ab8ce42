# Copies the libraries into a private prefix, and points pkg-config, but not the loader, at it.
# shellcheck shell=bash
# shellcheck source=tests/registry/checks.sh
source "$(dirname "$0")/../registry/checks.sh"

top=$(cd "$(dirname "$0")/../.." && pwd)
libdir=$scratch/lib
unset LD_LIBRARY_PATH
mkdir "$libdir"
cp -P dat/libdat2.a dat/.libs/libdat2.so* provider/.libs/libdapl*.so* "$libdir"

# flags [OPTION...]
# shellcheck disable=SC2120 # only some callers give options
flags() {
    pkg-config --define-variable=libdir="$libdir" --define-variable=includedir="$top/dat/include" \
        --cflags --libs "$@" dat/dat2.pc
}

# A build for the system's own directory has no run path, and relies on the loader to search there.
[[ $(flags) == *-rpath* ]] || export LD_LIBRARY_PATH=$libdir
