#!/bin/bash
# Which library serves a name. A copy of the registry has the test provider beside it under the
# names of Dapple's own, and is loaded with RTLD_LOCAL.
# shellcheck source=tests/registry/checks.sh
source "$(dirname "$0")/checks.sh"

cp dat/.libs/libdat2.so.2 "$scratch"
cp "$provider" "$scratch/libdaplofa.so.2"
cp "$provider" "$scratch/libdaplsoft.so.2"
cp "$provider" "$scratch/libdaploucm.so.2"
echo "not a library" >"$scratch/libdaploscm.so.2"

export DAT_OVERRIDE=$scratch/dat.conf
{
    entry beside libdaplofa.so.2 "ib0 0"
    entry scm /nowhere/libdaploscm.so.2 "mlx4_0 1"
    entry ucm /nowhere/libdaploucm.so.2 "mlx4_0 2"
    entry present libdaploucm.so.2 "mlx4_0 1"
    entry damaged libdaploscm.so.2 "mlx4_0 1"
    entry mcm /nowhere/libdaplomcm.so.2 "mlx4_0 1"
    entry unplugged libdaplofa.so.2 /nowhere
    entry poor libdaplofa.so.2 short-of-memory
    entry soft libdaplsoft.so.2 /nowhere
} >"$DAT_OVERRIDE"

opened() { tests/registry/plugin-host "$scratch/libdat2.so.2" "$@" 2>"$scratch/log"; }

same a_bare_name_is_found_beside_the_registry "beside: libdaplofa.so.2 (ib0 0)" "$(opened beside)"

same builtin_names_reach_the_software_provider "\
dapl-soft: libdaplsoft.so.2 (127.0.0.1 0)
dapl-shm: libdaplsoft.so.2 (127.0.0.1 0 shm)
dapl-tcp:eth0: libdaplsoft.so.2 (eth0 0 tcp)" "$(opened dapl-soft dapl-shm dapl-tcp:eth0)"

same only_an_absent_scm_or_ucm_is_replaced "\
scm: libdaplofa.so.2 (mlx4_0 1)
ucm: libdaplofa.so.2 (mlx4_0 2)
present: libdaploucm.so.2 (mlx4_0 1)
damaged: 0x800a0064
mcm: 0x800a0064" "$(opened scm ucm present damaged mcm)"

same there_is_no_fallback_unless_asked "\
unplugged: 0x00120000
unknown: 0x800a0064" "$(opened unplugged unknown)"

export DAPL_FALLBACK=soft
same the_fallback_serves_only_missing_devices "\
unplugged: libdaplsoft.so.2 (127.0.0.1 0)
unknown: libdaplsoft.so.2 (127.0.0.1 0)
mcm: libdaplsoft.so.2 (127.0.0.1 0)
beside: libdaplofa.so.2 (ib0 0)
poor: 0x80030002
soft: 0x00120000" "$(opened unplugged unknown mcm beside poor soft)"

opened unplugged unplugged unplugged >/dev/null
same the_fallback_is_announced_once "DAPL_FALLBACK=soft: \"unplugged\" is served by the software \
provider, because $DAT_OVERRIDE:7: libdaplofa.so.2: the device is unplugged" \
    "$(cut -d ' ' -f 2- "$scratch/log")"
