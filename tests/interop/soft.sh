#!/bin/bash
# Runs three things on dapl-soft: the stock datagram and counter modes, our programs against the
# stock ones, and the software provider in the stock registry.
source "$(dirname "$0")/lib/cases.sh"
enter_own_network
set_up
drop_privileges

use dapl-soft dapl-soft 127.0.0.1 stock/ours/soft
datagram_modes 1000

for programs in ours:stock stock:ours; do
    use "dapl-soft/programs=$programs" dapl-soft 127.0.0.1 \
        "${programs%:*}/ours/soft" "${programs#*:}/ours/soft"
    dtest_modes -b 65536
    dtestx
    dtestx -u
    dtestx -u -m
done

use soft-in-stock-registry lo 127.0.0.1 stock/stock/soft
dtest -b 65536
dtestx
exit "$failed"
