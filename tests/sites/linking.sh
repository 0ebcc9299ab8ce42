#!/bin/bash
# The libraries neither need nor export a C++ runtime, so one that a program bundles cannot matter.
set -uo pipefail
export LC_ALL=C
build=$(realpath "${top_builddir:-.}")
status=0

if ! grep -q '^postdeps=.*libstdc++\.a' "$build/libtool"; then
    echo "SKIP sites/linking: this build uses the shared libstdc++"
    exit 77
fi

# expect_none NAME FOUND
expect_none() {
    if [[ -z $2 ]]; then
        echo "PASS sites/linking/$1"
    else
        printf 'FAIL sites/linking/%s\n' "$1"
        head -n 10 <<<"$2" | sed 's/^/    /'
        status=1
    fi
}

for library in "$build"/{dat,provider}/.libs/*.so.2; do
    expect_none "${library##*/}/needs_no_libstdcxx" \
        "$(readelf --dynamic "$library" 2>&1 | grep -E 'NEEDED.*stdc\+\+|Error')"
    expect_none "${library##*/}/shares_no_cxx_symbol" \
        "$(nm --dynamic "$library" 2>&1 | grep -E ' [^w] (_Z|__gxx|__cxa_(throw|begin))|^nm:')"
done
exit "$status"
