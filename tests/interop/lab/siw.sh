#!/bin/bash
# Runs the software provider and our openib_cma against the stock provider on siw, the kernel's own iWARP.
source "$(dirname "$0")/../lib/cases.sh"
set_up

# dtest's server sends as soon as it has accepted, which iWARP does not allow. If that Send reaches
# a connecting siw before it has read the MPA reply, siw refuses the reply with EINVAL.
foreign_fault() {
    [[ $label != *soft* ]] && said server 'Send RMR msg' &&
        said client 'CONNECT_ERROR: Invalid argument|CONN_ERR event=0x6 status=-22' &&
        echo "dtest's first Send overtook the handshake between two siw ends"
}

for provider in soft ours; do
    for sides in "stock/ours/$provider stock/stock/stock" "stock/stock/stock stock/ours/$provider"; do
        read -r server client <<<"$sides"
        use "siw/server=${server##*/},client=${client##*/}" sw0 198.51.100.1 "$server" "$client"
        # The siw listener is on this host, and offers no shared memory.
        client_warning=
        [[ $client != */soft ]] || client_warning='on this host, over tcp'
        dtest -b 4096 -B 100
        [[ $provider == ours ]] || dtest -b 200000 -B 10
    done
done
exit "$failed"
