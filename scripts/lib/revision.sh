# Builds another revision of Dapple, to compare or connect this tree with. Source common.sh first.
# shellcheck shell=bash disable=SC2154

# build_revision COMMIT PARENT: builds the commit's libraries and tools in a directory under PARENT,
# unless that was done before, and prints the path of its build tree. COMMIT is a full hash.
build_revision() (
    local commit=$1 source=$2/$1
    mkdir -p "$2" && exec 9>"$source.lock" && flock 9 || exit
    if [[ ! -e $source/built ]]; then
        say "building revision ${commit:0:7} in $source"
        rm -rf "$source" && mkdir "$source" || exit
        git -C "$top" archive "$commit" | tar -x -C "$source" || exit
        # The revision's own scripts build it, without the settings of a calling make.
        # shellcheck disable=SC2016 # the inner shell expands $0
        env -u MAKEFLAGS -u MAKELEVEL -u CONFIGURE_FLAGS bash -c \
            'source "$0/common.sh" && source "$0/build.sh" && build_product' \
            "$source/scripts/lib" >&2 || exit
        touch "$source/built"
    fi
    echo "$source/build/default"
)
