# Builds the trees under build/: `default` (g++, -O2), and clang's `asan` and `tsan`.
# CONFIGURE_FLAGS gives the arguments for configure (--enable-werror). Source common.sh first.
# shellcheck shell=bash disable=SC2034,SC2154

build_packages=(g++ make ccache autoconf automake libtool pkgconf libisal-dev libibverbs-dev
    librdmacm-dev nlohmann-json3-dev)
sanitizer_packages=(clang libclang-rt-dev llvm)

# Every checkout shares ccache's results, since neither its path nor the build tree's is hashed. In
# return, an object's debug information may name the checkout that first compiled it.
export CCACHE_BASEDIR=$top CCACHE_NOHASHDIR=1

# Sets `tree`, `cc`, `cxx`, the flags for the product and for its tests, and `unoptimised`.
select_tree() {
    tree=$top/build/$1
    cc=clang cxx=clang++ unoptimised=()
    local quick="-g1 -fno-omit-frame-pointer"
    case $1 in
        default)
            cc=gcc cxx=g++
            product_flags="-O2 -g1"
            test_flags="-O1 $quick"
            ;;
        asan)
            test_flags="-O1 $quick -fsanitize=address,undefined -fno-sanitize-recover=all"
            product_flags="$test_flags -fsanitize=fuzzer-no-link"
            # These programs compile twice as fast at -O0, and their hot loops are in libsupport.la.
            unoptimised=(tests/api-tests tests/behaviour-tests)
            ;;
        tsan)
            test_flags="-O1 $quick -fsanitize=thread"
            product_flags=$test_flags
            ;;
        *) die "there is no build tree called $1" ;;
    esac
}

# quietly COMMAND...: shows the output only if the command fails, without make's progress lines.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    grep -vE '^  (CC|CXX|GEN)(LD)? ' <<<"$output" >&2
    return 1
}

# The lock is needed because several trees may be set up at once, and they share `configure`.
generate_configure() {
    mkdir -p "$top/build"
    (cd "$top" && quietly flock build/lock autoreconf --install)
}

# configure_tree NAME: starts a new tree if the arguments or the installed libraries have changed.
configure_tree() {
    select_tree "$1"
    local arguments stamp
    read -ra arguments <<<"${CONFIGURE_FLAGS---enable-werror}"
    arguments+=(CC="ccache $cc" CXX="ccache $cxx" CFLAGS="$product_flags" CXXFLAGS="$product_flags")
    generate_configure || return
    stamp="$top ${arguments[*]} $(pkg-config --list-all | grep -Eo '^(cppunit|librdmacm) ' | sort)"
    [[ -f $tree/arguments && $(<"$tree/arguments") == "$stamp" ]] && return

    rm -rf "$tree"
    mkdir -p "$tree"
    (cd "$tree" && quietly ../../configure "${arguments[@]}") && echo "$stamp" >"$tree/arguments"
}

make_in_tree() { quietly make -s -k -C "$tree" -j"$(nproc)" "$@"; }

# make_with_flags FLAGS TARGET...: a C program is linked as C++, because the libraries that it loads
# need the sanitizers' C++ runtime.
make_with_flags() { make_in_tree CCLD="$cxx" CXXFLAGS="$1" "${@:2}"; }

# build_product [NAME]: builds the libraries, tools and examples.
build_product() { configure_tree "${1:-default}" && make_with_flags "$product_flags" all; }

# build_tests [NAME]: builds the product and its test programs.
build_tests() {
    build_product "$@" || return
    if ((${#unoptimised[@]} > 0)); then
        make_with_flags "$test_flags" tests/libsupport.la &&
            make_with_flags "$test_flags -O0" "${unoptimised[@]}" || return
    fi
    make_with_flags "$test_flags" check-programs
}

# make_variable NAME: prints the variable's value in the selected tree's Makefile.
make_variable() { make -s -C "$tree" "print-$1"; }
