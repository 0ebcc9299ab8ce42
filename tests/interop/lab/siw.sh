#!/bin/bash
# iWARP against the kernel's own: dapl-tcp and our openib_cma with the stock provider on siw.
source "$(dirname "$0")/../lib/cases.sh"
set_up

for provider in soft ours; do
    for sides in "stock/ours/$provider stock/stock/stock" "stock/stock/stock stock/ours/$provider"; do
        read -r server client <<<"$sides"
        use "siw/server=${server##*/},client=${client##*/}" sw0 198.51.100.1 "$server" "$client"
        dtest -b 4096 -B 100
        [[ $provider == ours ]] || dtest -b 200000 -B 10
    done
done
exit "$failed"
