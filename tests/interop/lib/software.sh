# Stock's programs at their full size on one of the software provider's IAs.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/cases.sh"

# stock_programs_on IA
stock_programs_on() {
    drop_privileges
    use "$1" "$1" 127.0.0.1 stock/ours/soft
    dtestx
    local mode
    dtest
    for mode in -p -c -w -W; do dtest "$mode"; done
    # It fills and compares 4 MiB at every round, a minute's work at the default 1000 rounds.
    dtest -D -B 100
    dtest -D -b 100000
    dtestsrq -c 100 -B 100
    descriptors=1024 dtestcm -c 1000
    descriptors=1024 dtestcm -c 1000 -w
    dapltest_transactions 100 16 8
    dapltest_others 1000
    dapltest_limits 1000
}
