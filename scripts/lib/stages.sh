# The stages of scripts/test. Source common.sh, build.sh and results.sh first.
# shellcheck shell=bash disable=SC2154

source "$top/scripts/lib/user.sh"

# The interoperability and ABI tests compare Dapple with uDAPL 2.1.10.
test_packages=(libcppunit-dev libdapl2 libdapl-dev dapl2-utils iproute2 nftables tshark mandoc
    python3 util-linux valgrind)

need_packages_for() {
    local stage packages=()
    for stage; do
        case $stage in
            models) packages+=(spin gcc libc6-dev) ;;
            lab | asan | tsan | fuzz) packages+=("${sanitizer_packages[@]}") ;;&
            *) packages+=("${build_packages[@]}" "${test_packages[@]}") ;;
        esac
    done
    need_packages "${packages[@]}"
}

# timed NAME COMMAND...: runs a stage in a subshell, and prints how long it took.
timed() {
    local name=$1 start=$SECONDS
    shift
    echo "== $name"
    ("$@") || (($? < 2)) || echo "FAIL $name: the stage stopped" | tee -a "$(log_of "$name")"
    echo "== $name took $((SECONDS - start)) s"
}

# Changes to the build tree, and exports the variables that `make check` gives to tests.
enter_tree() {
    cd "$tree" || exit
    export top_srcdir=$top top_builddir=$tree
    export LD_LIBRARY_PATH=$tree/dat/.libs:$tree/provider/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# These programs count the system calls of a polling loop, so no other test runs beside them.
run_alone='^tests/perf'

# Only root can run these cases, so the ordinary user's run leaves them out.
declare -A root_only=(
    [tests/behaviour-tests]='link_choice/another_user real_time_program'
    [tests/inspect-tests]=trust/another_user
    [tests/rails-tests]=lossy_paths/rewritten
)

# run_root_cases PREFIX [PATTERN]: leaves out the programs that match PATTERN. Root also repeats
# trapped_tail, since only root can trap the kernel's own stores.
run_root_cases() {
    local program filter
    for program in "${!root_only[@]}"; do
        [[ -z ${2-} || ! $program =~ $2 ]] || continue
        for filter in ${root_only[$program]}; do
            run_counted "$1root ${filter%/*}" "$program" "$filter"
        done
    done
    run_counted "$1root trapped_tail" tests/behaviour-tests trapped_tail
}

# This script needs the git history and the home directory, which the test user lacks. It runs from
# the checkout, and drops privileges itself for the programs that it starts.
needs_checkout=tests/compat/released_peer.sh checkout=$top

# Each of these tests becomes a user of its own, once it has what only root can get: a cgroup, or a
# userfaultfd that holds the kernel's faults.
drops_root_itself=tests/isolation-tests

# The programs that match $also_on_flow run on these IAs, unless DAPPLE_TEST_IAS names others.
software_ias=dapl-shm,dapl-tcp,dapl-flow
also_on_flow='^tests/(api|behaviour|faults|isolation)-tests'

# run_as_user PREFIX PROGRAM: the program is in the build tree or, if it is a script, the sources.
run_as_user() {
    local command=("$tree/$2")
    [[ -e $tree/$2 ]] || command=("$top/$2")
    local filter
    for filter in ${root_only[$2]-}; do ((EUID != 0)) || command+=(--except "$filter"); done
    [[ ! $2 =~ $also_on_flow ]] ||
        command=(env DAPPLE_TEST_IAS="${DAPPLE_TEST_IAS:-$software_ias}" "${command[@]}")
    [[ $2 == "$drops_root_itself" ]] || command=("${as_user[@]}" "${command[@]}")
    [[ $2 != "$needs_checkout" ]] || command=("$checkout/$2")
    run_counted "$1${2#tests/}" "${command[@]}"
}

# run_programs TREE PREFIX [PATTERN]: runs the programs of `make check` that do not match PATTERN.
# Most wait more than they compute, so two run for each core. The slowest are listed last in TESTS,
# so the list is taken backwards.
run_programs() {
    local program together=() alone=()
    run_step "build $1" build_tests "$1" || return
    for program in $(make_variable TESTS); do
        if [[ -n ${3-} && $program =~ $3 ]]; then
            continue
        elif [[ $program =~ $run_alone ]]; then
            alone+=("$program")
        else
            together=("$program" "${together[@]}")
        fi
    done
    ((${#together[@]} > 0)) || die "$tree/Makefile lists no tests"
    copy_for_user "$tree" || die "could not copy $tree for the test user"
    enter_tree
    ((EUID != 0)) || run_root_cases "$2" "${3-}" &
    for program in "${together[@]}"; do
        make_room $((2 * $(nproc)))
        run_as_user "$2" "$program" &
    done
    wait
    for program in "${alone[@]}"; do run_as_user "$2" "$program"; done
}

stage_host() { run_programs default ''; }

# tests/interop is left out because uDAPL's programs sleep for seconds in each case, and
# released_peer.sh because it may have to build the released version.
stage_quick() { run_programs default '' '^tests/(interop|compat/released_peer)'; }

# Ordinary programs cannot load a sanitized library, and a sanitizer's own allocations and system
# calls would be counted against the fast path's budget.
unsanitizable='^tests/(interop|installed|perf|compat/released_peer)'

# run_sanitized TREE [PATTERN]: for want of time, only the behaviour suite runs on the flow link.
run_sanitized() {
    also_on_flow='^tests/behaviour-tests' \
        run_programs "$1" "$1 " "$unsanitizable|^tests/rails${2:+|$2}"
}

stage_asan() { DAPPLE_TEST_SLOWDOWN=3 run_sanitized asan; }

# dtest, dtestx and datperf learn from the peer process that the progress thread has finished with a
# buffer. ThreadSanitizer sees only one process, so it would report those accesses as races.
stage_tsan() { DAPPLE_TEST_SLOWDOWN=5 run_sanitized tsan '^tests/tools/(dtest|datperf)'; }

stage_lab() {
    run_step "build default" build_tests default || return
    run_step "build asan" build_tests asan || return
    run_step "lab kernel" "$top/scripts/lab" --prepare || return
    LAB_OUT=$logs LAB_TIMEOUT=3600 \
        "$top/scripts/lab" "$top/tests/interop/lab/run" "$top/build/default" ||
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
