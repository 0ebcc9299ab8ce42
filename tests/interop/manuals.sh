#!/bin/bash
# Runs the examples in the manual pages of Debian's programs, by a host's name, on dapl-soft.
# The one that asks for 55555 iterations gets 100.
source "$(dirname "$0")/lib/cases.sh"
enter_own_network
set_up
drop_privileges

use manuals dapl-soft localhost stock/ours/soft
dapltest -T T -d -n 53000 -i 100 client SR 4096 2 server SR 4096 2
dapltest -T P -d -i 100 RW 4096 2
# It opens 1000 IAs at once, and each has seven descriptors.
descriptors=8192 dapltest_limits 1000 -d -w 16
dapltest -T T -V -d -t 2 -w 4 -i 100 client RW 4096 1 server RW 2048 4 \
    client SR 1024 4 server SR 4096 2 client SR 1024 3 -f server SR 2048 1 -f
dtest -v
dtestx -v
dtestcm -c 1000 -v
dtestsrq -c 10
exit "$failed"
