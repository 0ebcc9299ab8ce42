#!/bin/bash
# Runs `scripts/test hardware` as a site would, on Soft-RoCE, with a few tests of each suite.
set -u
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export DAT_OVERRIDE=$here/dat.conf TEST_TREE=${top_builddir:?}
export TEST_FILTER='a_pz_is_not_freed a_transfer_may_be_empty segments_are_gathered limits/segments'
export TEST_DATPERF_OPTIONS='--test read --size 8 --iterations 10'

# hardware NAME ARGUMENT...: leaves the report in $work/NAME.
hardware() { TEST_LOGS=$work/$1 "${top_srcdir:?}/scripts/test" hardware "${@:2}" >"$work/$1.out" 2>&1; }

# expect NAME STATUS WANTED_STATUS PATTERN...: each pattern must match a line of that report.
expect() {
    local name=$1 pattern faults=()
    (($2 == $3)) || faults+=("it ended with status $2")
    for pattern in "${@:4}"; do
        grep -qE "$pattern" "$work/$name/report.txt" || faults+=("its report lacks: $pattern")
    done
    ((${#faults[@]} > 0)) || { echo "PASS hardware/$name" && return; }
    echo "FAIL hardware/$name"
    printf '%s\n' "${faults[@]}" | cat - "$work/$name.out" | sed 's/^/    /'
}

hardware server rxe0 --serve &
hardware client rxe0 192.0.2.1
expect client $? 0 '^[0-9]+ passed, 0 failed$' '^rxe0:' '^PASS peer dtestx' '^PASS datperf' \
    '^PASS .*/rxe0$' '^read +latency'
wait $!
expect server $? 0 '^PASS peer dtest$' '^PASS peer datperf'

hardware absent-ia absent
expect absent-ia $? 1 '^0 passed, 1 failed$' '^FAIL datinfo'
[[ -z ${OUT-} ]] || cp "$work/client/report.txt" "$OUT/hardware-report.txt"
