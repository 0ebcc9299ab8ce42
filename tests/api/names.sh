# shellcheck shell=bash
# The names that the public headers declare, and the verdict on a list of them.

top=${top_srcdir:-$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)}
build=${top_builddir:-$PWD}
headers=$top/dat/include/dat2
status=0
export LC_ALL=C

# Functions that the library must define.
declared_functions() {
    sed -nE 's/^(DAT_RETURN|void|const char\*) ([a-z_0-9]+)\(.*/\2/p' "$headers"/*.h | sort -u
}

# Calls that the headers define themselves, as inline functions or macros.
wrappers() {
    sed -nE -e 's/^DAPPLE_INLINE DAT_RETURN ([a-z_0-9]+)\(.*/\1/p' \
        -e 's/^#define (dat_[a-z_]+)[( ].*/\1/p' "$headers"/*.h | sort -u
}

exported_functions() {
    nm -D --defined-only "$build/dat/.libs/libdat2.so" |
        sed -nE 's/.* T ([a-z_0-9]+)@.*/\1/p' | sort -u
}

# expect_within TEST NAMES KNOWN: each of NAMES, of which there are some, is among KNOWN.
# shellcheck disable=SC2034 # the caller exits with $status
expect_within() {
    local missing
    missing=$(comm -23 <(sort -u <<<"$2") <(sort -u <<<"$3"))
    if [[ -n $2 && -z $missing ]]; then
        echo "PASS $1"
    else
        printf 'FAIL %s\n    %s\n' "$1" "${missing:-no names were found}"
        status=1
    fi
}
