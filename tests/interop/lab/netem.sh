#!/bin/bash
# Runs dapl-soft between two hosts on a network that delays, loses and reorders packets.
source "$(dirname "$0")/../lib/two-hosts.sh"
enter_own_network
set_up
join_second_host
drop_privileges

# dtestx orders its atomics by sleeping a second, which a few retransmissions at the usual floor of
# 200 ms would use up. So would one after a lost SYN, which makes the round trip look a second long.
on_both_hosts ip route replace 203.0.113.0/24 dev wire0 rto_min 20ms || exit
for command in \
    'qdisc add dev wire0 root handle 1: prio' \
    'qdisc add dev wire0 parent 1:2 netem delay 2ms 1ms loss 2% reorder 10%' \
    'filter add dev wire0 protocol ip prio 1 u32 match u8 2 2 at 33 flowid 1:1' \
    'filter add dev wire0 protocol ip prio 2 u32 match u32 0 0 flowid 1:2'; do
    # shellcheck disable=SC2086 # a list of words
    on_both_hosts tc $command || exit
done

# expect_netem_used SIDE [PREFIX...]: a wrong filter would leave the network perfect, and every case
# would still pass. Each side's two hundred Writes of 16 KiB fill well over 1000 packets.
expect_netem_used() {
    local statistics pattern='qdisc netem.* ([0-9]+) pkt '
    statistics=$("${@:2}" tc -s qdisc show dev wire0 parent 1:2)
    [[ $statistics =~ $pattern ]] && ((BASH_REMATCH[1] >= 1000)) ||
        faults+=("the $1's netem carried too few packets: $statistics")
}

use netem dapl-soft:wire0 203.0.113.1 stock/ours/soft
dtestx
dtest -b 16384 -B 100
dtest -w -b 16384 -B 100
if begin traffic passed through netem; then
    expect_netem_used server
    expect_netem_used client "${second_host[@]}"
    end
fi
exit "$failed"
