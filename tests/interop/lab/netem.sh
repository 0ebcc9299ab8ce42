#!/bin/bash
# dapl-soft between two hosts on a network that delays, loses and reorders packets.
source "$(dirname "$0")/../lib/two-hosts.sh"
enter_own_network
set_up
join_second_host
drop_privileges

# dtestx orders its atomics by sleeping a second, which a few retransmissions at the usual floor of
# 200 ms would use up.
on_both_hosts ip route replace 203.0.113.0/24 dev wire0 rto_min 20ms || exit
on_both_hosts tc qdisc add dev wire0 root netem delay 2ms 1ms loss 2% reorder 10% || exit

use netem dapl-soft:wire0 203.0.113.1 stock/ours/soft
dtestx
dtest -b 16384 -B 100
dtest -w -b 16384 -B 100
exit "$failed"
