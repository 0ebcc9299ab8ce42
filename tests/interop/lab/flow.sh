#!/bin/bash
# Runs a few behaviour tests on the flow link: over verbs UD, over mixed rails, and over UDP on a
# network that loses, reorders and repeats packets. `scripts/soak lab_flow` runs them all over UD.
set -u
here=$(realpath "$(dirname "$0")")
source "$here/../../../scripts/lib/user.sh"
cd "${top_builddir:?}" || exit
export LD_LIBRARY_PATH=$PWD/dat/.libs:$PWD/provider/.libs DAT_OVERRIDE=$here/dat.conf
failed=0

# behaviour IA FILTER...
behaviour() {
    DAPPLE_TEST_IAS=$1 "${as_rdma_user[@]}" tests/behaviour-tests "${@:2}" || failed=1
}

transfers=(order/requests_of_every_kind completion/every_size_arrives)

if [[ ${1-} != netem ]]; then
    behaviour dapl-flow:rxe0 "${transfers[@]}" order/completed_sends_survive_a_closed_ia \
        host/threads_descriptors_and_mappings_go
    behaviour dapl-flow-mixed "${transfers[@]}"
    unshare --net "$here/flow.sh" netem || failed=1
    exit "$failed"
fi

# Without the limit on segments, netem would treat a whole batch of packets as one.
ip link set lo up mtu 1500 gso_max_segs 1 &&
    tc qdisc add dev lo root netem delay 1ms loss 2% reorder 10% duplicate 2% || exit 2
behaviour dapl-flow "${transfers[@]}"
statistics=$(tc -s qdisc show dev lo)
if [[ $statistics =~ dropped\ [1-9] ]]; then
    echo "PASS flow/netem_dropped_packets"
else
    echo "FAIL flow/netem_dropped_packets: $statistics"
    failed=1
fi
exit "$failed"
