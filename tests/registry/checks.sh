# What the shell tests here share. They run from the top of the build tree.
# shellcheck shell=bash

suite=$(basename "$0" .sh)
# shellcheck disable=SC2034 # for the scripts that source this one
provider=$PWD/tests/registry/.libs/libtestprovider.so
failed=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"; exit $failed' EXIT
unset "${!DAT_@}" "${!DAPL_@}"

# entry NAME LIBRARY PARAMETERS
entry() { printf '%s u2.0 nonthreadsafe default "%s" dapl.2.0 "%s" ""\n' "$@"; }

# same NAME EXPECTED ACTUAL
same() {
    if [[ $2 == "$3" ]]; then
        echo "PASS $suite/$1"
    else
        echo "FAIL $suite/$1"
        diff <(echo "$2") <(echo "$3") | sed 's/^/    /'
        failed=1
    fi
}

# holds NAME OUTPUT PART...
holds() {
    local name=$1 output=$2 part
    for part in "${@:3}"; do
        [[ $output == *"$part"* ]] && continue
        same "$name" "$part" "$output"
        return
    done
    echo "PASS $suite/$name"
}
