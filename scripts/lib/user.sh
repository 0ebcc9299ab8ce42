# Runs tests with an ordinary user's rights and limits, since root is exempt from many limits.
# shellcheck shell=bash disable=SC2034,SC2154

# `as_user` is a prefix for a command. A Debian user may raise the soft limit of 1024 descriptors,
# as the tests of thousands of connections do, so the hard limit is left alone.
as_user=(prlimit --nofile=1024: --memlock=65536)
test_user=65534
((EUID != 0)) || as_user+=(setpriv --reuid="$test_user" --regid="$test_user" --clear-groups
    env HOME=/nonexistent)
# This has systemd's default memlock limit instead, which leaves room for the queues of several IAs.
as_rdma_user=("${as_user[@]/--memlock=*/--memlock=8388608}")

# copy_for_user TREE: root's checkout may be closed to other users, so this copies the sources and
# the build tree to a temporary directory that the test user owns. It then points `top` and `tree`
# at the copy, which is deleted when the calling shell exits.
copy_for_user() {
    ((EUID == 0)) || return 0
    local relative=${1#"$top"/}
    user_copy=$(mktemp -d -p /tmp) || return
    trap 'rm -rf "$user_copy"' EXIT
    {
        tar -c -C "$top" --exclude=./build --exclude=./.git --exclude=./autom4te.cache . &&
            tar -c -C "$top" --exclude='*.o' --exclude=.deps "$relative"
    } | tar -x --ignore-zeros -C "$user_copy" || return
    chown -R "$test_user:$test_user" "$user_copy" || return
    top=$user_copy tree=$user_copy/$relative
    export TMPDIR=/tmp
}
