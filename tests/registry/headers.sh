#!/bin/bash
# The public headers, under each compiler and standard that a program may use.
# shellcheck source=tests/registry/checks.sh
source "$(dirname "$0")/checks.sh"

here=$(dirname "$0")
include=$here/../../dat/include

# compile COMPILER LANGUAGE STANDARD ARGUMENT...: prints what the compiler objects to.
compile() {
    "$1" -x "$2" -std="$3" -I"$include" -Wall -Wextra -pedantic -Wshadow -fsyntax-only "${@:4}" 2>&1 ||
        echo "exit $?"
}

for header in "$include"/dat{,2}/*.h; do
    printf '#include <%s>\ntypedef int something;\n' "${header#"$include/"}" |
        compile cc c c99 -
done >"$scratch/alone"
same each_stands_alone "" "$(cat "$scratch/alone")"

while read -r compiler language standard; do
    name=clean_in_${compiler}_$standard
    if command -v "$compiler" >/dev/null; then
        same "$name" "" "$(compile "$compiler" "$language" "$standard" "$here"/{macros,dat12}.c)"
    else
        echo "SKIP headers/$name: $compiler is not installed"
    fi
done <<LIST
gcc c c99
clang c c99
g++ c++ c++11
clang++ c++ c++20
LIST

same thread_safety_can_be_chosen "" "$(compile c++ c++ c++11 -DDAT_THREADSAFE=DAT_TRUE - <<SOURCE
#include <dat2/udat.h>
static_assert(DAT_THREADSAFE == DAT_TRUE, "");
SOURCE
)"

# Only an enum with a fixed underlying type can be initialised with a number in braces.
same enums_hold_any_value "" "$({
    echo '#include <dat2/dat_ib_extensions.h>'
    echo '#include <dat2/dat_registry.h>'
    cat "$include"/dat2/*.h | sed -n 's/^typedef enum \(dat_[a-z_]*\).*/\1 any_\1{0x7fffffff};/p'
} | compile c++ c++ c++17 -)"

holds the_two_versions_do_not_mix \
    "$(printf '#include <dat2/udat.h>\n#include <dat/udat.h>\n' | compile cc c c99 -)" "not to both"

same an_old_cxx_standard_gets_one_error 1 \
    "$(echo '#include <dat2/dat.hpp>' | compile c++ c++ c++17 - | grep -c ': error')"
