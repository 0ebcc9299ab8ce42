#!/bin/bash
# Every function in the public headers links, and the API tests call it.
set -uo pipefail
source "$(dirname "$0")/names.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
declared=$(declared_functions)

{
    printf '#include <dat2/%s.h>\n' udat dapple dat_ib_extensions dat_registry
    # A macro that is only another name would hide the function.
    # shellcheck disable=SC2086 # one argument for each name
    printf '#undef %s\n' $declared
    echo 'typedef void (*function)(void); function all[] = {'
    # shellcheck disable=SC2086 # one argument for each name
    printf '(function)%s,\n' $declared
    echo '}; int main(void) { return 0; }'
} >"$work/all.c"
# A sanitizer build of the library leaves its runtime to the program.
if "${CC:-cc}" -I"$top/dat/include" -o "$work/all" "$work/all.c" "$build/dat/.libs/libdat2.so" \
    -Wl,--allow-shlib-undefined; then
    linked=$(nm -D --undefined-only "$work/all" | sed -E 's/.* ([^@]*).*/\1/')
fi
expect_within declared/every_function_links "$declared" "${linked-}"
expect_within declared/every_export_is_declared "$(exported_functions)" "$declared
$(wrappers)"
expect_within declared/every_wrapper_is_exported \
    "$(wrappers | grep -v '^dat_ib_collective_')" "$(exported_functions)"

# The test of handles names them all, so it does not count.
called=$(grep -hv 'TAKES(' "$top"/tests/api/*.cpp | grep -oE '\b(dats?|dapple)_[a-z_]+')
expect_within declared/every_function_is_tested "$declared" "$called"
exit "$status"
