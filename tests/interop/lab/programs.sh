#!/bin/bash
# Runs our dtest and dtestx on Soft-RoCE, against each other and against an all-stock peer.
source "$(dirname "$0")/../lib/cases.sh"
set_up

use rxe/programs=ours:ours rx0 192.0.2.1 ours/ours/ours
dtest -b 4096 -B 100
dtestx
dtestx -u

for programs in ours:stock stock:ours; do
    server=${programs%:*} client=${programs#*:}
    use "rxe/programs=$programs" rx0 192.0.2.1 "$server/$server/$server" "$client/$client/$client"
    dtest -b 4096 -B 100
    dtestx
done
exit "$failed"
