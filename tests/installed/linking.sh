#!/bin/bash
# The ways of reaching an installed Dapple: by run path, by static archive, and from Python.
# shellcheck disable=SC2046 # pkg-config prints several words
# shellcheck source=tests/installed/prefix.sh
source "$(dirname "$0")/prefix.sh"

# converse IA SERVER CLIENT...: prints the client's output, and then the server's.
converse() {
    local qualifier
    {
        read -r _ _ qualifier
        timeout 60 "${@:3}" "$1" 127.0.0.1 "$qualifier" 2>&1
        cat
    } < <(timeout 60 "$2" "$1" 2>&1)
}

build() { cc -o "$scratch/$1" "$scratch/ping_pong.o" "${@:2}"; }
cc -c -I"$top/dat/include" -o "$scratch/ping_pong.o" "$top/examples/ping_pong.c"

build shared $(flags)
if grep -qE '^libdir=(/usr)?/lib' dat/dat2.pc; then
    same a_system_directory_gets_no_run_path "" "$(readelf -d "$scratch/shared" | grep 'R.*PATH')"
else
    holds a_private_prefix_needs_no_library_path "$(env -u LD_LIBRARY_PATH ldd "$scratch/shared")" \
        "libdat2.so.2 => $libdir/libdat2.so.2"
fi

# Such a program also runs on uDAPL's libdat2.
cc -c -w -I"$top/dat/include" -o "$scratch/macros.o" "$top/tests/registry/macros.c"
same macros_and_inline_functions_need_no_new_symbol \
    "dat_cno_create dat_extension_op dat_ia_openv dat_ia_query dat_strerror" \
    "$(nm -uj "$scratch/macros.o" | grep ^da | xargs)"

build static $(flags --static | sed 's/-ldat2/-l:libdat2.a/')
same the_archive_replaces_the_shared_library "" "$(ldd "$scratch/static" | grep libdat2)"
holds a_static_program_loads_the_provider \
    "$(converse dapl-soft "$scratch/static" "$scratch/static")" "100 round trips"

names() { nm -Dj "$@" | grep -E '^(dats?|dapple)_' | sed 's/@.*//' | sort -u; }
same a_static_program_exports_what_the_providers_import "" \
    "$(comm -23 <(names -u "$libdir"/libdapl*.so) <(names --defined-only "$scratch/static"))"

build hidden "$libdir/libdat2.a" -Wl,-rpath,"$libdir" -lstdc++
holds a_static_link_without_the_flags_is_explained "$("$scratch/hidden" dapl-soft 2>&1)" \
    "pkg-config --static --libs dat2"

export LD_LIBRARY_PATH=$libdir
for ia in dapl-shm dapl-tcp; do
    same "python_calls_the_extensions/$ia" 'took ticket 41
ticket 41 says "hello from Python"' \
        "$(converse $ia examples/.libs/hello python3 -B "$top/examples/hello.py")"
done
holds python_reports_a_failure "$(python3 -B "$top/examples/hello.py" none 127.0.0.1 1 2>&1)" \
    "dat_ia_open: DAT_PROVIDER_NOT_FOUND"
