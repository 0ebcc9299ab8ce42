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

# Prints one line for a program, then its skips, and its failures with what follows them.
summarise() {
    local name=$1 log=$2 seconds=$3
    printf '%s\n' "$(
        printf '%-44s %5d s   %s\n' "$name" "$seconds" "$(totals "$log")"
        awk '/^(PASS|FAIL|SKIP) / { show = /^FAIL / } show || /^SKIP / { print "  " $0 }' "$log"
    )"
}

# fail_in_log LOG TEXT: a failure that the program did not report itself, with its last words.
fail_in_log() {
    local last_words
    last_words=$(tail -n 100 "$1" | sed 's/^/    /')
    printf '\nFAIL %s\n%s\n' "$2" "$last_words" >>"$1"
}

# run_counted NAME COMMAND...: a program that dies, hangs or reports nothing has failed.
run_counted() {
    local name=$1 log status=0 start=$SECONDS limit=${program_seconds:-1200}
    shift
    log=$(log_of "$name")
    timeout --foreground -k 10 "$limit" "$@" </dev/null >"$log" 2>&1 || status=$?
    if ((status == 124)); then
        fail_in_log "$log" "$name: still running after $limit s"
    elif ! grep -aqE '^(PASS|FAIL|SKIP) ' "$log"; then
        fail_in_log "$log" "$name: reported no test (exit status $status)"
    elif ((status == 77)) && grep -aq '^SKIP ' "$log"; then
        : # Automake's status for a program that skipped
    elif ((status > 1)) || { ((status == 1)) && ! grep -aq '^FAIL ' "$log"; }; then
        fail_in_log "$log" "$name: ended with status $status"
    fi
    summarise "$name" "$log" $((SECONDS - start))
}

# run_step NAME COMMAND...: a build or a check, which is counted only if it fails.
run_step() {
    local name=$1 log status=0 start=$SECONDS
    shift
    log=$(log_of "$name")
    "$@" </dev/null >"$log" 2>&1 || status=$?
    if ((status == 0)); then
        printf '%-44s %5d s\n' "$name" $((SECONDS - start))
    else
        fail_in_log "$log" "$name"
        summarise "$name" "$log" $((SECONDS - start))
    fi
    return "$status"
}

# Waits until fewer than COUNT background jobs are running.
make_room() {
    while (($(jobs -pr | wc -l) >= $1)); do wait -n || true; done
}
