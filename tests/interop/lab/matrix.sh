#!/bin/bash
# Mixes our registry and openib_cma provider with the stock ones, on Soft-RoCE.
source "$(dirname "$0")/../lib/cases.sh"
set_up

# Each side is REGISTRY/PROVIDER.
while read -r -u 3 server client; do
    use "rxe/server=${server/\//+},client=${client/\//+}" rx0 192.0.2.1 \
        "stock/$server" "stock/$client"
    dtest -b 4096 -B 100
    dtestx
done 3<<PAIRS
ours/ours ours/ours
ours/ours stock/stock
stock/stock ours/ours
stock/ours stock/ours
ours/stock ours/stock
PAIRS
exit "$failed"
