# Runs the stock programs at their full size on one of the software provider's IAs.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/cases.sh"

# stock_programs_on IA [DESCRIPTORS]: an open IA takes that many descriptors, by default 4.
stock_programs_on() {
    drop_privileges
    use "$1" "$1" 127.0.0.1 stock/ours/soft
    dtestx
    local mode
    dtest
    for mode in -p -c -w -W; do dtest "$mode"; done
    # -D fills and compares 4 MiB in every round, so the default 1000 rounds would take a minute.
    dtest -D -B 100
    dtest -D -b 100000
    dtestsrq -c 100 -B 100
    dtestcm -c 1000
    dtestcm -c 1000 -w
    dapltest_transactions 100 16 8
    dapltest_others 1000
    # dapltest opens 1000 IAs at once, and each IA needs descriptors of its own.
    descriptors=$((1024 * ${2:-4})) dapltest_limits 1000
}
