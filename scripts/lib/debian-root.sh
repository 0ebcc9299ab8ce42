# Makes a fresh Debian 12 in a directory, for checks that must not touch this machine's packages.
# DEBIAN_MIRROR replaces debootstrap's default. Source common.sh and build.sh first.
# shellcheck shell=bash disable=SC2154

# make_root DIRECTORY: the base system is fetched once for each run, into $work.
make_root() {
    if [[ ! -d $work/base ]]; then
        quietly as_root debootstrap --variant=minbase bookworm "$work/base.partial" \
            ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
        as_root cp /etc/hosts "$work/base.partial/etc/"
        printf '#!/bin/sh\nexit 101\n' | # start no service on this machine's network
            as_root install /dev/stdin "$work/base.partial/usr/sbin/policy-rc.d"
        as_root mv "$work/base.partial" "$work/base"
    fi
    as_root cp -a "$work/base" "$1"
}

# in_root DIRECTORY: runs the shell script on standard input there, as root. The mounts are private
# and end with it. It uses pivot_root because a chrooted process cannot make user namespaces.
in_root() {
    local script
    script=$(cat)
    # shellcheck disable=SC2016 # the inner shell's arguments
    as_root env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive \
        unshare --mount --pid --fork sh -ec '
            mount --bind "$1" "$1"
            cd "$1"
            mount -t proc proc proc
            mount --rbind /sys sys
            mount --rbind /dev dev
            pivot_root . mnt
            umount --lazy /mnt
            cd /
            bash -euxo pipefail -c "$2"' - "$1" "$script" </dev/null
}
