#!/bin/bash
# Runs Debian's unmodified programs on our openib_cma, alone and against an all-stock peer.
source "$(dirname "$0")/../lib/cases.sh"
set_up

# The count is a multiple of ten, since dtest waits only for every tenth Write before reusing its
# buffer.
# -D is left out: it trusts the last byte to land last, which Soft-RoCE does not promise.
dtest_size=(-b 4096 -B 100)

use rxe rx0 192.0.2.1 stock/ours/ours
dtest "${dtest_size[@]}"
for mode in -p -c -w -W; do dtest "$mode" "${dtest_size[@]}"; done
dtestcm -c 100
dtestcm -c 100 -w
dtestsrq -c 10 -B 10
dapltest_transactions 10 4 2
dapltest_others 100
datagram_modes 100

for role in server client; do
    sides=(stock/ours/ours stock/stock/stock)
    [[ $role == server ]] || sides=("${sides[1]}" "${sides[0]}")
    use "rxe/our-$role" rx0 192.0.2.1 "${sides[@]}"
    for mode in -p -w -W; do dtest "$mode" "${dtest_size[@]}"; done
    dtestcm -c 100
    # Soft-RoCE announces a disconnecting queue pair's last receive twice, and stock's provider
    # passes both on: its client then fails at the second connection, whatever the server is.
    if [[ $role == server ]]; then dtestsrq -c 1 -B 10; else dtestsrq -c 10 -B 10; fi
    dapltest -T T -i 10 -t 2 -w 2 -V client SR 4096 2 server RW 4096 client RR 1024 server SR 256
done

# As root, this case would slowly pin all of the guest's memory.
drop_privileges
locked_kib=16384
use rxe rx0 192.0.2.1 stock/ours/ours
dapltest_limits 10
exit "$failed"
