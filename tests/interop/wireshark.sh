#!/bin/bash
# Checks what dapl-tcp puts on the wire with Wireshark's iWARP dissectors.
source "$(dirname "$0")/lib/cases.sh"
command -v tshark >/dev/null || skip_script "needs tshark"
enter_own_network
set_up
drop_privileges

capture=$work/capture.pcap

# dumpcap drops what it has not yet read when it is stopped, so a datagram marks the end.
mark=end-of-capture
marked() {
    echo "$mark" >/dev/udp/127.0.0.1/9
    grep -aqs "$mark" "$capture"
}

# Prints the dissection of the connection. Upper-layer dissectors would take dtest's payload for
# their own, and call it malformed.
dissect() {
    HOME=$work tshark -r "$capture" -n -Y "tcp.port == $qualifier" -V -O iwarp_mpa,iwarp_ddp_rdmap \
        -o tcp.try_heuristic_first:TRUE -o tcp.reassemble_out_of_order:TRUE \
        --disable-protocol rpcordma --disable-protocol smb_direct 2>&1
}

# capture_dtest ARGUMENT...
capture_dtest() {
    begin dtest "$@" || return 0
    rm -f "$capture"
    timeout "$deadline" dumpcap -q -P -B 64 -i lo -f "tcp port $qualifier or udp port 9" -w - \
        >"$capture" 2>"$work/dumpcap.out" &
    local dumpcap=$!
    mark=start-of-capture await "$dumpcap" marked || faults+=("$(<"$work/dumpcap.out")")
    DAPL_TCP_CRC=on pair dtest "$@"
    expect_both 'DAPL Test Complete\. PASSED'
    await "$dumpcap" marked
    kill "$dumpcap"
    wait "$dumpcap"

    dissect >"$work/dissection.out"
    expect dissection 'Request frame header' 'Reply frame header' 'CRC flag: True' \
        'OpCode: '{Send,Write,'Read Request','Read Response'}' \('
    local frames good bad
    frames=$(grep -c 'ULPDU length:' "$work/dissection.out")
    good=$(grep -c 'Good CRC32' "$work/dissection.out")
    ((frames >= 400 && good == frames)) || faults+=("$good of $frames frames have a good CRC")
    # Data straight after TCP's header is data that no iWARP dissector would take.
    bad=$(grep -iE -m 3 'malformed|bad crc' "$work/dissection.out"
        grep -B 1 '^Data (' "$work/dissection.out" | grep -m 3 '^Transmission Control')
    [[ -z $bad ]] || faults+=("tshark said: $bad")
    end
}

use wireshark dapl-tcp 127.0.0.1 stock/ours/soft
capture_dtest -b 4096 -B 100
exit "$failed"
