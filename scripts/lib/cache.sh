# Remembers which slow checks have passed, so that a check runs again only when its input changes.
# Every checkout shares the cache, and it is always safe to delete.
# shellcheck shell=bash

check_cache=${XDG_CACHE_HOME:-$HOME/.cache}/dapple-checks

# cache_key: prints the key for standard input, which must hold all that the result depends on.
cache_key() { sha256sum | cut -d' ' -f1; }

# cached KEY COMMAND...: runs the command, or repeats its output if it has passed with this key.
cached() {
    local entry=$check_cache/$1 output status=0
    shift
    if [[ -f $entry ]]; then
        touch "$entry"
        cat "$entry"
        return
    fi
    mkdir -p "$check_cache"
    output=$(mktemp "$entry.XXXXXX") || return
    "$@" >"$output" || status=$?
    cat "$output"
    if ((status == 0)); then mv "$output" "$entry"; else rm "$output"; fi
    return "$status"
}

# Deletes the entries that no check has used for a month.
prune_cache() { [[ ! -d $check_cache ]] || find "$check_cache" -type f -mtime +30 -delete; }
