#!/bin/bash
# Runs Debian's unmodified programs on dapl-soft, between two hosts.
source "$(dirname "$0")/lib/two-hosts.sh"
enter_own_network
set_up
join_second_host
drop_privileges

use veth dapl-soft:wire0 203.0.113.1 stock/ours/soft
dtestx
dtestx -u
dtest_modes -b 262144
exit "$failed"
