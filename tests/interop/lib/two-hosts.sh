# Gives the client a second host, which is a network namespace at the far end of a veth pair.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/cases.sh"

has_own_network() { [[ ! /proc/$1/ns/net -ef /proc/self/ns/net ]]; }

# Both ends are called wire0, since dtest's client opens the IA name that its server sends.
join_second_host() {
    unshare --net sleep infinity &
    local holder=$!
    await "$holder" has_own_network "$holder" || exit
    second_host=(nsenter --net="/proc/$holder/ns/net")
    client_prefix=("${second_host[@]}")
    ip link add wire0 up type veth peer name wire0 netns "$holder" &&
        ip address add 203.0.113.1/24 dev wire0 &&
        "${second_host[@]}" ip -batch - <<<'link set lo up
            link set wire0 up
            address add 203.0.113.2/24 dev wire0' || exit
}

# on_both_hosts COMMAND...
on_both_hosts() { "$@" && "${second_host[@]}" "$@"; }
