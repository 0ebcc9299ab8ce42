#!/bin/bash
# Runs calls.cpp under callgrind, with one dump for each counted pass.
#
#   count-calls.sh DUMP_PREFIX CALLS IA REPEATS
exec valgrind --quiet --tool=callgrind --callgrind-out-file="$1.callgrind" --fair-sched=yes \
    --compress-strings=no --compress-pos=no --collect-atstart=no --toggle-collect='count_*' \
    --dump-after=count_{send,receive,empty,event} "${@:2}"
