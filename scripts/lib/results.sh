# Runs test programs and counts their lines: `PASS name`, `FAIL name` and `SKIP name: reason`.
# Each program leaves a log in the directory $logs, and the totals come from those logs alone.
# shellcheck shell=bash disable=SC2154

# totals LOG...: prints "N passed, N failed[, N skipped]", and fails if any test did or none ran.
totals() {
    awk '{ ++count[substr($0, 1, 5)] }
        END {
            printf "%d passed, %d failed", count["PASS "], count["FAIL "]
            print count["SKIP "] ? ", " count["SKIP "] " skipped" : ""
            exit count["FAIL "] || !(count["PASS "] + count["SKIP "])
        }' "$@" </dev/null
}

log_of() { echo "$logs/${1//[^A-Za-z0-9._-]/-}.log"; }

# summarise NAME LOG SECONDS [CPU_SECONDS]: prints one line for a program, then its skips, then its
# failures with their output.
summarise() {
    local name=$1 log=$2 seconds=$3 cpu=${4:+$4 s CPU}
    printf '%s\n' "$(
        printf '%-36s %5d s %11s   %s\n' "$name" "$seconds" "$cpu" "$(totals "$log")"
        awk '/^(PASS|FAIL|SKIP) / { show = /^FAIL / } show || /^SKIP / { print "  " $0 }' "$log"
    )"
}

# fail_in_log LOG TEXT: records a failure that the program did not report, with its last output.
fail_in_log() {
    local last_output
    last_output=$(tail -n 100 "$1" | sed 's/^/    /')
    printf '\nFAIL %s\n%s\n' "$2" "$last_output" >>"$1"
}

# run_counted NAME COMMAND...: runs a test program. One that dies, hangs or reports nothing fails.
run_counted() {
    local name=$1 log status=0 start=$SECONDS limit=${program_seconds:-1200} cpu
    local TIMEFORMAT='%0U + %0S'
    shift
    log=$(log_of "$name")
    cpu=$({ time timeout --foreground -k 10 "$limit" "$@" </dev/null >"$log" 2>&1; } 2>&1) ||
        status=$?
    if ((status == 124)); then
        fail_in_log "$log" "$name: still running after $limit s"
    elif ! grep -aqE '^(PASS|FAIL|SKIP) ' "$log"; then
        fail_in_log "$log" "$name: reported no test (exit status $status)"
    elif ((status == 77)) && grep -aq '^SKIP ' "$log"; then
        : # 77 is Automake's status for a program that skipped.
    elif ((status > 1)) || { ((status == 1)) && ! grep -aq '^FAIL ' "$log"; }; then
        fail_in_log "$log" "$name: ended with status $status"
    fi
    summarise "$name" "$log" $((SECONDS - start)) $((${cpu##*$'\n'}))
}

# run_step NAME COMMAND...: runs a build or a check, which is counted only if it fails.
run_step() {
    local name=$1 log status=0 start=$SECONDS
    shift
    log=$(log_of "$name")
    "$@" </dev/null >"$log" 2>&1 || status=$?
    if ((status == 0)); then
        printf '%-36s %5d s\n' "$name" $((SECONDS - start))
    else
        fail_in_log "$log" "$name"
        summarise "$name" "$log" $((SECONDS - start))
    fi
    return "$status"
}

# make_room COUNT: waits until fewer than COUNT background jobs are running.
make_room() {
    while (($(jobs -pr | wc -l) >= $1)); do wait -n || true; done
}
