# The stages of scripts/test. Source common.sh, build.sh and results.sh first.
# shellcheck shell=bash disable=SC2154

# uDAPL 2.1.10 is what the interoperability and ABI tests compare with.
test_packages=(libcppunit-dev libdapl2 libdapl-dev dapl2-utils iproute2 tshark mandoc python3
    util-linux)

need_packages_for() {
    local stage packages=()
    for stage; do
        case $stage in
            models) packages+=(spin gcc libc6-dev) ;;
            asan | tsan | fuzz) packages+=("${sanitizer_packages[@]}") ;;&
            *) packages+=("${build_packages[@]}" "${test_packages[@]}") ;;
        esac
    done
    need_packages "${packages[@]}"
}

# timed NAME COMMAND...
timed() {
    local name=$1 start=$SECONDS
    shift
    echo "== $name"
    ("$@")
    echo "== $name took $((SECONDS - start)) s"
}

# Goes to the tree's top and takes on the variables that `make check` gives to tests.
enter_tree() {
    cd "$tree" || exit
    eval "$(make_variable AM_TESTS_ENVIRONMENT)"
}

# run_programs TREE PREFIX [PATTERN]: the programs of `make check`, but for those that match.
# Many wait more than they compute, so one runs for each core.
run_programs() {
    local program path
    run_step "build $1" build_tests "$1" || return
    enter_tree
    for program in $(make_variable TESTS); do
        [[ -n ${3-} && $program =~ $3 ]] && continue
        path=$tree/$program
        [[ -e $path ]] || path=$top/$program
        make_room "$(nproc)"
        run_counted "$2${program#tests/}" "$path" &
    done
    wait
}

stage_host() { run_programs default ''; }

# Debian's programs cannot load a sanitized library, and a sanitizer's own allocations and system
# calls would be counted against the fast path's budget.
unsanitizable='^tests/(interop|perf)'

stage_asan() { DAPPLE_TEST_SLOWDOWN=3 run_programs asan 'asan ' "$unsanitizable"; }

# dtest, dtestx and datperf order their buffers against the progress thread by way of the peer
# process, as they would against a NIC. ThreadSanitizer sees one process, and so not that order.
stage_tsan() {
    DAPPLE_TEST_SLOWDOWN=5 run_programs tsan 'tsan ' "$unsanitizable|^tests/tools/(dtest|datperf)"
}

stage_lab() {
    run_step "build default" build_tests default || return
    run_step "lab kernel" "$top/scripts/lab" --prepare || return
    LAB_OUT=$logs LAB_TIMEOUT=3600 "$top/scripts/lab" "$top/tests/interop/lab/run" "$tree" ||
        echo "FAIL lab: the guest's run ended with status $?" | tee "$(log_of lab)"
}

sources_named() { (cd "$top" && find tests -name "$1" | sort); }

stage_fuzz() {
    local source
    run_step "build for fuzzing" build_product asan || return
    for source in $(sources_named '*_fuzzer.cpp'); do
        run_step "build ${source#tests/}" make_with_flags "$product_flags" "${source%.cpp}" ||
            continue
        make_room "$(nproc)"
        program_seconds=$((${FUZZ_SECONDS:-10} + 600)) \
            run_counted "fuzz ${source#tests/}" "$top/scripts/lib/fuzz" "$tree" "${source%.cpp}" &
    done
    wait
}

stage_models() {
    local model
    for model in $(sources_named '*.pml'); do
        run_counted "model ${model#tests/}" "$top/scripts/lib/check-model" "$top/$model"
    done
}
