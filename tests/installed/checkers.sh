#!/bin/bash
# Under ThreadSanitizer or memcheck, a correct program gets no report and a faulty one still does.
# shellcheck disable=SC2046 # pkg-config prints several words
# shellcheck source=tests/installed/prefix.sh
source "$(dirname "$0")/prefix.sh"

build() { c++ -std=c++20 -g1 -o "$scratch/$1" "$top/tests/installed/checked.cpp" "${@:2}" $(flags); }

# check CHECKER FAULT REPORT COMMAND...
check() {
    local ia
    for ia in dapl-shm dapl-tcp; do
        same "$1_is_quiet/$ia" "done" "$("${@:4}" $ia 2>&1 | grep -v '^--[0-9]*-- ')"
    done
    holds "$1_finds_a_real_fault" "$("${@:4}" dapl-shm "$2" 2>&1)" "$3" "commit_$2"
}

# This version of TSan cannot start where the kernel randomises addresses widely.
build tsan -fsanitize=thread
check tsan race "data race" setarch -R "$scratch/tsan"

if ! command -v valgrind >/dev/null; then
    echo "SKIP $suite/memcheck: valgrind is not installed"
    exit
fi
build plain
check memcheck unwritten_read "uninitialised" \
    valgrind --quiet --fair-sched=yes --leak-check=full "$scratch/plain"
