# Each function here runs one stock program, and checks for what it prints when it succeeds.
# Test scripts source this file, which sources harness.sh.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

# dtest, dtestx and dtestcm exchange their addresses on this TCP port before they use DAT.
side_channel=15828

# A stock client connects only once, and its server may be slow to listen after it has sent its
# address. This value of DAPL_CONNECT_GRACE_MS makes the software provider retry until the deadline.
endless_grace=$((deadline * 1000))

# gate_library [ALL_CONNECTED]: prints the library to preload so that stock programs take turns.
# Without a device, only those that make several connections, and so give that line, need one.
gate_library() { [[ ${stack[client]} == */soft && ! ${1-} ]] || echo "$work/ours/gate.so"; }

# pair PROGRAM ARGUMENT...: starts the server, then the client, and waits for both.
#
# On a device nothing retries a connection. Any provider may report one connection's disconnect
# before another's establishment. So gate.cpp delays the client's connect until the server listens,
# and its disconnect until the server has printed $all_connected, if that is set. If $end_together
# is set, neither side frees anything until both have finished.
pair() {
    local program=$1 ready=(listening "$side_channel") peer=(-h "$address") gate
    local listens=$work/gates/listening connected=$work/gates/connected
    local server_done=$work/gates/server_done client_done=$work/gates/client_done
    local -x DAPL_CONNECT_GRACE_MS=$endless_grace
    shift
    [[ $program != dtestsrq ]] || ready=(said server 'server ready on port')
    [[ $program != dtestx ]] || peer+=(-c)
    gate=$(gate_library "${all_connected-}")
    [[ ${all_connected-} ]] || : >"$connected"
    [[ ${end_together-} ]] || { : >"$server_done" && : >"$client_done"; }

    LD_PRELOAD=$gate CREATE_WHEN_LISTENING=$listens \
        CREATE_WHEN_DONE=$server_done FREE_AFTER=$client_done \
        start server "$program" -s -P "$ia" "$@"
    if await "${pid[server]}" "${ready[@]}"; then
        LD_PRELOAD=$gate CONNECT_AFTER=$listens DISCONNECT_AFTER=$connected \
            CREATE_WHEN_DONE=$client_done FREE_AFTER=$server_done \
            start client "$program" "${peer[@]}" -P "$ia" "$@"
        if [[ ! -e $connected ]]; then
            await "${pid[client]}" said server "$all_connected"
            : >"$connected"
        fi
        finish client
    fi
    finish server
}

expect_both() {
    expect server "$@"
    expect client "$@"
}

dtest() {
    begin dtest "$@" || return 0
    # With -c, dtest warns, and tries again, whenever the CNO names its other EVD.
    local harmless='WARNING: CNO notification: without EVD'
    # A script sets $client_warning where the client must give that warning.
    harmless+=${client_warning:+|$client_warning}
    pair dtest "$@"
    expect client ${client_warning:+"$client_warning"}
    expect_both 'DAPL Test Complete\. PASSED'
    local side
    for side in server client; do
        [[ ${stack[$side]} == stock/* ]] || continue
        # dtest silently leaves out any step that the provider's attributes do not offer.
        case " $* " in
            *' -w '*) expect "$side" 'RDMA WRITE IMM DATA' 'rdma writes completed' ;;
            *' -D '*) expect "$side" 'PINGPONG with DATA CHECK' 'RDMA write PingPong:' ;;
            *' -W '*) expect "$side" 'RDMA write PingPong:' ;;
            *)
                local other=server
                [[ $side == client ]] || other=client
                # A side may read back its own Write, if the peer has not yet refilled that buffer.
                expect "$side" "write buffer contains: $other RDMA write data" \
                    "read buffer contains: ($other RDMA read|$side RDMA write) data" \
                    'Message PingPong:'
                ;;
        esac
    done
    end
}

dtestx() {
    begin dtestx "$@" || return 0
    local harmless='' end_together=''
    [[ " $* " != *' -p '* ]] || harmless='DCNT_|_errors'
    # Stock's frees its endpoints without waiting for its datagrams to leave.
    [[ " $* " != *' -'[uU]' '* || ${stack[*]} != stock/*' 'stock/* ]] || end_together=1
    pair dtestx "$@"
    if [[ " $* " == *' -'[uU]' '* ]]; then
        expect_both 'IB extension test - UD test PASSED'
    else
        expect_both 'IMMEDIATE_DATA test - PASSED' 'CMP_SWAP test - PASSED' \
            'FETCH_ADD test - PASSED' 'IB extension test - immed/atomic test PASSED'
    fi
    [[ -z $harmless ]] || expect_both DCNT_EP_ DCNT_EVD_
    end
}

dtestx_query() {
    begin dtestx -q || return 0
    start client dtestx -q -P "$ia"
    finish client
    expect client DAT_IB_{RDMA_READ,IMMED_DATA,FETCH_AND_ADD,CMP_AND_SWAP,UD}=TRUE DAT_COUNTERS=
    end
}

# dtestcm -c CONNECTIONS ARGUMENT...
dtestcm() {
    begin dtestcm "$@" || return 0
    local all_connected="ALL $2 CONNECTED"
    pair dtestcm "$@"
    expect_both "$all_connected" 'DAPL Connection Test Complete\.'
    end
}

# dtestsrq -c CONNECTIONS ARGUMENT...
dtestsrq() {
    begin dtestsrq "$@" || return 0
    local all_connected="ALL $2 CONNECTED"
    pair dtestsrq "$@"
    expect_both "$all_connected" 'DAPL RC SRQ Test Complete\.'
    end
}

# Soft-RoCE may be slower to take an acknowledgement than a disconnect, which then flushes a Send
# that has arrived. So on a device dapltest's server disconnects only once the client has seen its
# command, its second Send, complete. The client disconnects after the server, whose reply has
# completed by then.
start_dapltest_server() {
    LD_PRELOAD=$(gate_library) DISCONNECT_AFTER=$work/gates/commanded \
        CREATE_WHEN_DISCONNECTED=$work/gates/answered start server dapltest -T S -D "$ia" "$@"
}

# run_dapltest_client -T TEST ARGUMENT...
run_dapltest_client() {
    rm -f "$work"/gates/{commanded,answered}
    LD_PRELOAD=$(gate_library) CREATE_AT_SECOND_COMPLETION=$work/gates/commanded \
        DISCONNECT_AFTER=$work/gates/answered \
        start client dapltest "$1" "$2" -s "$address" -D "$ia" "${@:3}"
    finish client
}

# dapltest -T T|P ARGUMENT...: runs one test against a new server, then stops it with -T Q.
dapltest() {
    begin dapltest "$@" || return 0
    local -x DAPL_CONNECT_GRACE_MS=$endless_grace
    local port=()
    [[ " $* " =~ \ -n\ ([0-9]+) ]] && port=(-n "${BASH_REMATCH[1]}")
    start_dapltest_server "${port[@]}"
    if await "${pid[server]}" said server 'Service Point Ready'; then
        run_dapltest_client "$@"
        case $2 in
            # A run that ends within one tick of dapltest's clock has no figures to print.
            T) expect client 'Total WQE|Test completed successfully, but cannot calculate' ;;
            P) expect client 'raw: R[WR], ' ;;
        esac
    fi
    if ((${#faults[@]} == 0)) && await "${pid[server]}" said server 'Finished' &&
        await "${pid[server]}" said server 'Point Ready.*Point Ready'; then
        run_dapltest_client -T Q "${port[@]}"
    fi
    finish server
    expect server 'DT_cs_Server.*Exiting'
    end
}

# dapltest_limits COUNT [OPTION...]: creates that many of each kind of object. It then posts
# receives up to the default depth of 16, and doubles a region's size until it is refused or reaches
# 1 GiB.
dapltest_limits() {
    begin dapltest -T L -m "$@" || return 0
    local harmless='DT_BpoolAlloc: |failed attempting 0x|memlock'
    harmless+='|post_recv fails: DAT_INSUFFICIENT_RESOURCES'
    start client dapltest -T L -D "$ia" -m "$@"
    finish client
    expect client "IAs opened: $1" {PZ,CNO,EVD,EP,RSP,PSP,LMR}"s created: $1" \
        "posted per EP: $(($1 < 16 ? $1 : 16))" \
        'Largest LMR was 0x[1-9][0-9a-f]{5}|LMR of 0x40000000 bytes OK'
    end
}

# dapltest prints PASS even after a failed assertion, so `finish` must find no failure reported.
dapltest_function() {
    begin dapltest -T F -f "$1" || return 0
    local harmless='^Description: |^passing '
    # hwconn opens names that do not exist on purpose, and our registry explains each refusal.
    [[ $1 != hwconn ]] || harmless+='|^dapple\['
    start client dapltest -T F -s "$address" -D "$ia" -f "$1"
    finish client
    expect client 'Result: PASS'
    end
}

# dtest_modes ARGUMENT...: runs every mode of dtest with these arguments.
dtest_modes() {
    local mode
    dtest "$@"
    for mode in -p -c -w -W -D; do dtest "$mode" "$@"; done
}

# dapltest_transactions ITERATIONS THREADS ENDPOINTS
dapltest_transactions() {
    local work_list=(client SR 4096 2 server RW 4096 client RR 1024 2 server SR 256 3) option
    dapltest -T T -i "$1" client SR 256 server SR 256
    for option in -V -P -r; do dapltest -T T -i "$1" "$option" "${work_list[@]}"; done
    dapltest -T T -i "$1" -t "$2" -w "$3" -V "${work_list[@]}"
}

# dapltest_others ITERATIONS
dapltest_others() {
    local mode operation feature
    for operation in RW RR; do
        for mode in b p; do dapltest -T P -i "$1" -m "$mode" "$operation" 4096 2; done
    done
    for feature in hwconn endpoint pz mem connmgt queryinfo; do dapltest_function "$feature"; done
}

# datagram_modes CONNECTIONS
datagram_modes() {
    dtestx -u
    dtestx -U 4
    dtestx -u -m
    dtestx -p
    dtestx_query
    dtestcm -c "$1" -u
}
