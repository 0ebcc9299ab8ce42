#!/bin/bash
# The lab's part of the verbs rows: in-lab.sh CALLS DATPERF LIBRARY_PATH REPEATS CONNECTIONS
set -euo pipefail
calls=$1 datperf=$2 library_path=$3 repeats=$4 connections=$5

export DAT_OVERRIDE=$OUT/dat.conf
echo 'rxe u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "rx0 0" ""' >"$DAT_OVERRIDE"

count() { "$(dirname "$0")/count-calls.sh" "$OUT/$1" "$calls" rxe "$repeats"; }

count stock
LD_LIBRARY_PATH=$library_path count dapple
LD_LIBRARY_PATH=$library_path "$datperf" -P rxe --json -c "$connections" --idle 1 \
    >"$OUT/connections.json"
