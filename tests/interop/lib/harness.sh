# Runs a server and a client, each on a chosen mix of Dapple and uDAPL 2.1.10 ("stock"), and checks
# what they print, because the stock programs exit 0 after failing and say PASSED after skipping.
#
# A test script takes substrings of its cases' names as filters. $top_builddir is the build tree.
# shellcheck shell=bash disable=SC2034

set -u
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
build=$(realpath "${top_builddir:-.}")
filters=("$@")
deadline=300 # seconds for each side; dtest -D alone takes minutes on a crowded machine
qualifier=45248 # of dtest, dtestcm and dtestsrq
failed=0

skip_script() {
    echo "SKIP interop/$(basename "$0" .sh): $1"
    exit 77
}

stock_registry=$(dpkg-query -L libdapl2 dapl2-utils 2>/dev/null | grep '/libdat2\.so\.2$')
[[ $stock_registry && -x /usr/bin/dapltest ]] ||
    skip_script "needs Debian's libdapl2 and dapl2-utils"
stock_libraries=${stock_registry%/*}

# The stock programs use fixed ports, so this restarts the script in a new network namespace.
enter_own_network() {
    if [[ -z ${DAPPLE_OWN_NETWORK-} ]]; then
        local unshare=(unshare --net)
        ((EUID == 0)) || unshare+=(--map-current-user --keep-caps)
        "${unshare[@]}" true || skip_script "cannot make a network namespace"
        DAPPLE_OWN_NETWORK=1 exec "${unshare[@]}" "$BASH" "$0" "${filters[@]}"
    fi
    "$(dirname "${BASH_SOURCE[0]}")/../../../scripts/lib/prepare-network" || exit
}

clean_up() {
    local job
    for job in $(jobs -p); do kill "$job" 2>/dev/null; done
    rm -rf "$work"
}

# Copies the libraries and programs to a directory that any user can read.
set_up() {
    work=$(realpath "$(mktemp -d)")
    trap clean_up EXIT
    chmod 755 "$work"
    install -d -m 755 "$work/ours"
    install -d -m 777 "$work/loaded" "$work/gates"
    local file
    for file in "$build"/{dat,provider}/.libs/*.so.2 "$build"/dtest/.libs/dtest{,x} \
        "$build"/tests/{interop/lib/.libs/gate,managers/.libs/fabric}.so; do
        [[ ! -e $file ]] || install -m 755 "$file" "$work/ours/"
    done
    umask 022
    server_prefix=() client_prefix=() descriptors=1024 locked_kib=unlimited
}

# From here on, programs run with no privilege and may lock only 64 KiB.
drop_privileges() {
    local drop=(setpriv --inh-caps=-all --ambient-caps=-all)
    ((EUID != 0)) || drop+=(--reuid=65534 --regid=65534 --clear-groups)
    server_prefix+=("${drop[@]}") client_prefix+=("${drop[@]}") locked_kib=64
}

# use LABEL IA ADDRESS SERVER [CLIENT]: chooses what the following cases run on.
#
# A side is PROGRAMS/REGISTRY/PROVIDER. The first two are `stock` or `ours`. The provider is `stock`
# or `ours` for openib_cma, or `soft`. An IA name that is not built in is given to each side by a
# dat.conf of its own, with that name as the interface. In place of `ours`, the first two may name
# another directory of $work that a script has filled. If $manager is scm or ucm, that takes the
# place of openib_cma, and the IA's name is a device's.
use() {
    label=$1 ia=$2 address=$3
    declare -gA stack=([server]=$4 [client]=${5:-$4}) conf=() wanted_libraries=()
    local side registry provider library=libdaplofa.so.2 port=0
    [[ -z ${manager-} ]] || library=libdaplo$manager.so.2 port=1
    for side in server client; do
        IFS=/ read -r _ registry provider <<<"${stack[$side]}"
        case $provider in
            stock) provider=$stock_libraries/$library ;;
            ours) provider=$work/ours/$library ;;
            soft) provider=$work/${registry/stock/ours}/libdaplsoft.so.2 ;;
        esac
        [[ $registry == stock ]] && registry=$stock_libraries || registry=$work/$registry
        wanted_libraries[$side]=$registry/libdat2.so.2$'\n'$provider
        [[ $ia != dapl-* ]] || continue
        conf[$side]=$work/$side.conf
        echo "$ia u2.0 nonthreadsafe default $provider dapl.2.0 \"$ia $port\" \"\"" >"${conf[$side]}"
    done
}

# begin NAME...: starts a case, and returns false if the filters leave it out.
begin() {
    name="interop/$label/$*" faults=() sides=() started=$SECONDS
    declare -gA pid=()
    : >"$work/server.out" 2>"$work/client.out"
    rm -f "$work"/gates/*
    local filter
    for filter in "${filters[@]-}"; do
        [[ $name == *"$filter"* ]] && return
    done
    return 1
}

# start SIDE PROGRAM ARGUMENT...: starts it in the background, with the dynamic loader's log on.
# If $with_lids is set, Soft-RoCE plays an InfiniBand port.
start() {
    local side=$1 program=$2 programs registry
    local -n prefix=${side}_prefix
    shift 2
    IFS=/ read -r programs registry _ <<<"${stack[$side]}"
    [[ $programs == stock ]] && program=/usr/bin/$program || program=$work/$programs/$program
    local variables=(LD_DEBUG=libs "LD_DEBUG_OUTPUT=$work/loaded/$side")
    [[ $registry == stock ]] || variables+=("LD_LIBRARY_PATH=$work/$registry")
    [[ -z ${with_lids-} ]] ||
        variables+=(FABRIC_HAS_LIDS=1 "LD_PRELOAD=${LD_PRELOAD-} $work/ours/fabric.so")
    [[ -z ${conf[$side]-} ]] || variables+=("DAT_OVERRIDE=${conf[$side]}")

    rm -f "$work/loaded/$side".*
    : >"$work/$side.out"
    (
        unset LD_LIBRARY_PATH DAT_OVERRIDE
        ulimit -l "$locked_kib" -n "$descriptors"
        exec timeout --foreground -k 5 "$deadline" "${prefix[@]}" \
            stdbuf -oL env "${variables[@]}" "$program" "$@"
    ) </dev/null >>"$work/$side.out" 2>&1 &
    pid[$side]=$!
    sides+=("$side")
}

# await PID COMMAND...: waits until the command succeeds, and fails if that process ends first.
await() {
    local process=$1
    shift
    until "$@"; do
        kill -0 "$process" 2>/dev/null || return
        sleep 0.1
    done
}

# `listening` and `said` use only builtins, because starting a process takes 40 ms in the lab.
listening() {
    local port
    printf -v port %04X "$1"
    [[ $(</proc/net/tcp)$(</proc/net/tcp6) =~ :$port\ [0:]+\ 0A ]]
}

said() { [[ $(<"$work/$1.out") =~ $2 ]]; }

# An output line that matches $trouble fails the case, unless it also matches the case's $harmless
# or the script's $expected_warning.
trouble='error|\berr\b|fail|skip|warn|could ?n.t|unexpected|invalid|disable|wrong|dapple\['

# finish SIDE: waits for the program, and checks its status, its output and its libraries.
finish() {
    local side=$1 status=0 lines loaded
    # Once one side has failed, the other would only wait for its deadline.
    ((${#faults[@]} == 0)) || kill "${pid[$side]}" 2>/dev/null
    wait "${pid[$side]}" || status=$?
    case $status in
        0) ;;
        124) faults+=("the $side was still running after $deadline s") ;;
        *) faults+=("the $side ended with status $status") ;;
    esac
    lines=$(grep -aiP -m 3 "^(?!.*(?-i:${harmless:-^$}|${expected_warning:-^$})).*($trouble)" "$work/$side.out")
    [[ -z $lines ]] || faults+=("the $side said: $lines")

    # Debian's libraries have the same names as ours. Its /lib is a link to /usr/lib.
    loaded=$(awk 'sub(/.*calling init: /, "") && /\/lib(dat2|dapl[a-z]+)\.so/ {
        sub(/^\/lib/, "/usr/lib"); if (!seen[$0]++) print }' "$work/loaded/$side".*)
    [[ $loaded == "${wanted_libraries[$side]}" ]] ||
        faults+=("the $side loaded [${loaded//$'\n'/ }], not [${wanted_libraries[$side]//$'\n'/ }]")
}

# expect SIDE PATTERN...: each pattern must match somewhere in that side's output.
expect() {
    local side=$1 pattern
    shift
    ((${#faults[@]} < 3)) || return 0 # Further faults would only follow from these.
    for pattern; do said "$side" "$pattern" || faults+=("the $side never said: $pattern"); done
}

# A script may redefine this to recognise a failure that is not Dapple's, and print its cause.
foreign_fault() { false; }

# Prints the case's result.
end() {
    if ((${#faults[@]} == 0)); then
        printf 'PASS %s\n    %d s\n' "$name" $((SECONDS - started))
        return
    fi
    local reason
    if reason=$(foreign_fault); then
        echo "SKIP $name: $reason"
        return
    fi
    echo "FAIL $name"
    failed=1
    local side
    {
        printf '%s\n' "${faults[@]}"
        for side in "${sides[@]}"; do
            echo "--- $side (${stack[$side]})"
            grep -av '^[[:space:]]*$' "$work/$side.out" | tail -n 25 | cut -c -200
        done
    } | sed 's/^/    /'
}
