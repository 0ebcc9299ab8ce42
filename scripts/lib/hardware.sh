# `scripts/test hardware`: tests one IA of a site's own, and writes a report. Source stages.sh first.
# shellcheck shell=bash disable=SC2154

# This prints what tells one adapter, driver and host from another.
describe_host() {
    local device file
    git -C "$top" log -1 --format='Dapple at commit %h' 2>/dev/null
    uname -srvm
    grep -h '^PRETTY_NAME=' /etc/os-release
    grep -m 1 -E '^(model name|cpu|CPU part)\s*:' /proc/cpuinfo
    echo "libibverbs $(pkg-config --modversion libibverbs), $(nproc) CPUs, user $EUID"
    for device in /sys/class/infiniband/*; do
        echo "${device##*/}:"
        for file in "$device"/{board_id,fw_ver,hca_type,node_type} \
            "$device"/ports/*/{link_layer,rate,state}; do
            [[ ! -r $file ]] || echo "  ${file#"$device"/}: $(<"$file")"
        done
    done
}

# as_test NAME COMMAND...: runs a tool as one test, which its exit status decides.
as_test() {
    # shellcheck disable=SC2016 # the inner shell expands these
    run_counted "$1" bash -c 'if "$@"; then echo "PASS $0"; else echo "FAIL $0"; fi' "$@"
}

# The tests mean nothing if the IA is served by a library that is installed on the host.
check_ia() {
    local log
    log=$(log_of datinfo)
    as_test datinfo dtest/datinfo/.libs/datinfo --verbose "$1"
    grep -q '^PASS ' "$log" || return
    grep -qF "$tree/provider/" "$log" && return
    echo "FAIL $1 is not served by a library of $tree; see its line in dat.conf" | tee -a "$log"
    return 1
}

# run_with_peer IA [PEER]: without PEER this is the server of each tool, in the same order.
run_with_peer() {
    as_test "peer dtest" dtest/.libs/dtest -P "$1" -b 4K -B 100 ${2:+-h "$2"}
    # dtestx needs immediate data and atomics, which iWARP lacks.
    if grep -q 'DAT_IB_FETCH_AND_ADD.*TRUE' "$(log_of datinfo)"; then
        as_test "peer dtestx" dtest/.libs/dtestx -P "$1" ${2:+"$2"}
    else
        run_counted "peer dtestx" echo "SKIP peer dtestx: $1 has no atomics"
    fi
    local role=(--server)
    [[ -z ${2-} ]] || role=("${datperf_options[@]}" "$2")
    as_test "peer datperf" dtest/datperf/.libs/datperf -P "$1" "${role[@]}"
}

run_on_this_host() {
    local suite filters
    read -ra filters <<<"${TEST_FILTER-}"
    for suite in api behaviour datagram faults; do
        DAPPLE_TEST_IAS=$1 run_counted "$suite" "tests/$suite-tests" "${filters[@]}"
    done
    as_test datperf dtest/datperf/.libs/datperf -P "$1" "${datperf_options[@]}"
}

write_report() {
    local log
    printf '== scripts/test hardware %s\n%s\n\n' "$*" "$(totals "$logs"/*.log)"
    describe_host
    for log in "$logs"/*.log; do
        printf '\n== %s\n' "$(basename "$log" .log)"
        cat "$log"
    done
}

# test_hardware IA [PEER | --serve]
test_hardware() {
    local ia=$1 peer=${2-}
    read -ra datperf_options <<<"${TEST_DATPERF_OPTIONS---test all}"
    if [[ -n ${TEST_TREE-} ]]; then
        tree=$(realpath -e "$TEST_TREE") || die "TEST_TREE is not a directory"
    else
        need_packages "${build_packages[@]}" libcppunit-dev
        run_step "build default" build_tests default || return
    fi
    [[ -z ${DAT_OVERRIDE-} ]] || DAT_OVERRIDE=$(realpath "$DAT_OVERRIDE")
    enter_tree
    if check_ia "$ia"; then
        case $peer in
            --serve) run_with_peer "$ia" ;;
            ?*) run_with_peer "$ia" "$peer" ;&
            *) run_on_this_host "$ia" ;;
        esac
    fi
    write_report "$@" >"$logs/report.txt"
    echo "The report is $logs/report.txt"
}
