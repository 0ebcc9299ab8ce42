#!/bin/bash
# Every mix of our and stock's registry and openib_cma provider, in each role, on Soft-RoCE.
# All-stock is the control: if it fails, look at the lab first.
source "$(dirname "$0")/../lib/cases.sh"
set_up

mixes=(ours/ours stock/ours ours/stock stock/stock)
for server in "${mixes[@]}"; do
    for client in "${mixes[@]}"; do
        use "rxe/server=${server/\//+},client=${client/\//+}" rx0 192.0.2.1 \
            "stock/$server" "stock/$client"
        dtest -b 4096 -B 100
        dtestx
    done
done
exit "$failed"
