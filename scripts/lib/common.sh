# Helpers for every script: the path of the checkout, messages, and installing Debian packages.
# shellcheck shell=bash

# shellcheck disable=SC2034 # for the scripts that source this one
top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit 2
}

# Prints the comment that heads the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# accept_names KIND NAME...: answers --help, and exits unless each NAME has a function KIND_NAME.
accept_names() {
    local name
    for name in "${@:2}"; do
        [[ $name == -h || $name == --help ]] && usage && exit
        declare -F "$1_$name" >/dev/null || die "there is no $1 called '$name': see --help"
    done
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "sudo is missing; run this as root, then try again: $*"
    fi
}

# need_packages NAME...: installs the packages that are missing, which needs root or sudo.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian; assuming that the equivalents of these are installed: $*"
        return
    fi
    local installed package missing=()
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
    for package in $(printf '%s\n' "$@" | sort -u); do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    say "installing ${missing[*]}"
    # One unreachable source fails the update, though the packages may come from another.
    as_root apt-get update -qq </dev/null || say "apt-get update failed; using the lists at hand"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 "${missing[@]}" </dev/null >/dev/null ||
        die "could not install ${missing[*]}"
}
