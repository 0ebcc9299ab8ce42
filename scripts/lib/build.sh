# The build trees under build/: `default` (g++, -O2), and clang's `asan` and `tsan`.
# CONFIGURE_FLAGS adds arguments for configure. Source common.sh first.
# shellcheck shell=bash disable=SC2034,SC2154

build_packages=(g++ make autoconf automake libtool pkgconf libisal-dev libibverbs-dev librdmacm-dev
    nlohmann-json3-dev)
sanitizer_packages=(clang libclang-rt-dev llvm)

# Sets `tree`, `compilers`, the flags for the product and for its tests, and `unoptimised`.
select_tree() {
    tree=$top/build/$1
    compilers=(CC=clang CXX=clang++) unoptimised=()
    local quick="-g1 -fno-omit-frame-pointer -fPIC"
    case $1 in
        default)
            compilers=(CC=gcc CXX=g++)
            product_flags="-O2 -g1 -fPIC" # or libtool's compiles could not use the prelude
            test_flags="-O1 $quick"
            ;;
        asan)
            test_flags="-O1 $quick -fsanitize=address,undefined -fno-sanitize-recover=all"
            product_flags="$test_flags -fsanitize=fuzzer-no-link"
            # At -O0 these compile in half the time, and their hot loops are in tests/libsupport.la.
            unoptimised=(tests/api-tests tests/behaviour-tests)
            ;;
        tsan)
            test_flags="-O1 $quick -fsanitize=thread"
            product_flags=$test_flags
            ;;
        *) die "there is no build tree called $1" ;;
    esac
}

# quietly COMMAND...: shows its output only if it fails, and then without make's progress lines.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    grep -vE '^  (CC|CXX|GEN)(LD)? ' <<<"$output" >&2
    return 1
}

# Several trees may be set up at once, and they share `configure`.
generate_configure() {
    mkdir -p "$top/build"
    (cd "$top" && quietly flock build/lock autoreconf --install)
}

# configure_tree NAME: starts afresh if the arguments, or the libraries at hand, have changed.
configure_tree() {
    select_tree "$1"
    local arguments stamp
    read -ra arguments <<<"${CONFIGURE_FLAGS-}"
    arguments+=("${compilers[@]}" CFLAGS="$product_flags" CXXFLAGS="$product_flags")
    generate_configure || return
    stamp="$top ${arguments[*]} $(pkg-config --list-all | grep -Eo '^(cppunit|librdmacm) ' | sort)"
    [[ -f $tree/arguments && $(<"$tree/arguments") == "$stamp" ]] && return

    rm -rf "$tree"
    mkdir -p "$tree"
    (cd "$tree" && quietly ../../configure "${arguments[@]}") && echo "$stamp" >"$tree/arguments"
}

make_in_tree() { quietly make -s -k -C "$tree" -j"$(nproc)" "$@"; }

# make_with_prelude FLAGS TARGET...: most of a small file's compile time goes on the standard
# headers, so they are compiled once for each set of flags.
make_with_prelude() {
    local flags=$1 header
    shift
    header=$tree/prelude-$(cksum <<<"$flags" | cut -d' ' -f1).hpp
    if [[ ! $header.gch -nt $top/scripts/lib/prelude.hpp ]]; then
        cp "$top/scripts/lib/prelude.hpp" "$header"
        # shellcheck disable=SC2086 # a list of flags
        "${compilers[1]#CXX=}" -std=c++20 -pthread -fvisibility=hidden -fvisibility-inlines-hidden \
            $flags -x c++-header "$header" -o "$header.gch" || return
    fi
    # A C program needs the sanitizers' C++ runtime too, for the libraries that it loads.
    make_in_tree CCLD="${compilers[1]#CXX=}" CXXFLAGS="$flags -include$header" "$@"
}

# build_product [NAME]: the libraries, tools and examples. The prelude could hide a missing
# #include, which the plain builds of scripts/check-install would show.
build_product() { configure_tree "${1:-default}" && make_with_prelude "$product_flags" all; }

# build_tests [NAME]: the product and its test programs.
build_tests() {
    build_product "$@" || return
    if ((${#unoptimised[@]} > 0)); then
        make_with_prelude "$test_flags" tests/libsupport.la &&
            make_with_prelude "$test_flags -O0" "${unoptimised[@]}" || return
    fi
    make_with_prelude "$test_flags" check-programs
}

# make_variable NAME: its value in the selected tree's Makefile.
make_variable() { make -s -C "$tree" "print-$1"; }
