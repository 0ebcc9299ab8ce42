#!/bin/bash
# Runs Debian's programs on our scm and ucm against an all-stock peer, in both roles, and our own
# dtestx between two Dapple ends. Most cases run only if DAPPLE_TEST_LONG is set.
source "$(dirname "$0")/../lib/cases.sh"
set_up

long() { [[ -z ${DAPPLE_TEST_LONG-} ]] || "$@"; }

# against_stock MANAGER ROLE [PROGRAMS]: ROLE is ours, and PROGRAMS are the ones that we run.
against_stock() {
    local sides=("${3:-stock}/ours/ours" stock/stock/stock)
    [[ $2 == server ]] || sides=("${sides[1]}" "${sides[0]}")
    manager=$1 use "$1${with_lids:++lids}/our-$2${3:+-program}" rxe0 192.0.2.1 "${sides[@]}"
}

for role in server client; do
    with_lids=
    against_stock scm "$role"
    dtest -b 4096 -B 100
    long dtestx
    long dtestcm -c 100
    # With ten connections, stock's scm fails against itself too.
    long dtestsrq -c 1 -B 10
    long dapltest -T T -i 10 -t 2 -w 2 -V client SR 4096 2 server RW 4096 client RR 1024

    # Stock's ucm and datagram endpoints send to LIDs, which RoCE lacks.
    with_lids=1
    against_stock scm "$role"
    long dtest -b 4096 -B 100
    long dtestx
    long dtestx -u
    against_stock ucm "$role"
    dtest -b 4096 -B 100
    long dtestx
    long dtestx -u
    against_stock ucm "$role" ours
    long dtest -b 4096 -B 100
done

with_lids=
manager=scm use scm rxe0 192.0.2.1 stock/ours/ours
long dtestsrq -c 10 -B 10
for each in scm ucm; do
    manager=$each use "$each/programs=ours:ours" rxe0 192.0.2.1 ours/ours/ours
    long dtestx
    long dtestx -u
done

# dtestcm -u needs an RDMA MTU of 2048. Changing it would disturb the suites of a short run.
if [[ ${DAPPLE_TEST_LONG-} ]]; then
    ip link set rx0 mtu 4200
    with_lids=1
    for each in scm ucm; do
        for role in server client; do
            against_stock "$each" "$role"
            dtestcm -c 100 -u
        done
    done
    ip link set rx0 mtu 1500
fi
exit "$failed"
