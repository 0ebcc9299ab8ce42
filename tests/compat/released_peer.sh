#!/bin/bash
# The released version's tools and libraries against this tree's, in both roles. The released
# version is built from git once, under ~/.cache.
# shellcheck source-path=SCRIPTDIR/../interop/lib
source "$(dirname "$0")/../interop/lib/cases.sh"
source "$(dirname "$0")/../../scripts/lib/common.sh"
source "$(dirname "$0")/../../scripts/lib/revision.sh"

release=989e42fa7d7c8da1e0d4f497c3f11a395e6e9840
cache=${XDG_CACHE_HOME:-$HOME/.cache}/dapple/revisions
if [[ ! -e $cache/$release/built ]] && ! reason=$(git -C "$top" cat-file -t "$release" 2>&1); then
    echo "SKIP compat/released_peer: needs the git history, for ${release:0:7}: ${reason%%$'\n'*}"
    exit 77
fi
if ! released=$(build_revision "$release" "$cache"); then
    echo "FAIL compat/released_peer: ${release:0:7} did not build"
    exit 1
fi

enter_own_network
set_up
install -d -m 755 "$work/released"
install -m 755 "$released"/{dat,provider}/.libs/*.so.2 "$released"/dtest/.libs/dtest{,x} \
    "$released/dtest/datperf/.libs/datperf" "$work/released/"
install -m 755 "$build/dtest/datperf/.libs/datperf" "$work/ours/"
drop_privileges

# datperf LINK_PATTERN ARGUMENT...: every operation. Both sides check the data of each run.
datperf() {
    local link=$1 operation
    shift
    begin datperf "$@" || return 0
    local -x DAPL_CONNECT_GRACE_MS=$endless_grace
    start server datperf -s -P "$ia"
    if await "${pid[server]}" said server 'waiting for a client'; then
        start client datperf -P "$ia" -t all "$@" "$address"
        finish client
    fi
    finish server
    expect client "link $link,"
    for operation in send write write-imm read fetch-add compare-swap; do
        expect client "$operation +"{latency,bandwidth}" +[0-9]"
    done
    end
}

for server in released ours; do
    [[ $server == ours ]] && client=released || client=ours
    stacks=("$server/$server/soft" "$client/$client/soft")

    expected_warning=
    use "dapl-tcp/server=$server" dapl-tcp 127.0.0.1 "${stacks[@]}"
    dtest -b 65536 -B 100
    dtest -w -b 65536 -B 100
    dtest -D -b 100000 -B 20
    dtestx
    dtestx -u
    datperf tcp -b 1,8,70001,1M -n 40

    # Versions whose shared memory differs must fall back to TCP, so either link will do.
    use "dapl-soft/server=$server" dapl-soft 127.0.0.1 "${stacks[@]}"
    expected_warning='on this host, over tcp: the listener hung up'
    dtest -D -b 100000 -B 20
    dtestx
    dtestx -u
    datperf '(shm|tcp)' -b 1,8,70001,1M -n 40
done
exit "$failed"
