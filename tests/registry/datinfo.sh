#!/bin/bash
# datinfo's reports and exit codes.
# shellcheck source=tests/registry/checks.sh
source "$(dirname "$0")/checks.sh"

datinfo=$PWD/dtest/datinfo/.libs/datinfo
export LD_LIBRARY_PATH=$PWD/dat/.libs:$PWD/provider/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
run() {
    "$datinfo" "$@" 2>&1
    echo "exit $?"
}

export DAT_OVERRIDE=$scratch/dat.conf
{
    entry good "$provider" chatter
    entry unplugged "$provider" /nowhere
    entry absent libnowhere.so.2 "ib0 0"
    echo "broken u2.0"
} >"$DAT_OVERRIDE"

holds says_why_each_entry_opens_or_not "$(run | tr -s ' ')" \
    "registry $PWD/dat/.libs/libdat2.so.2" "dat.conf $DAT_OVERRIDE" \
    "$DAT_OVERRIDE:4: skipped: expected 8 fields" "good opens: chatter" \
    "unplugged fails: $DAT_OVERRIDE:2: $provider: the device is unplugged" \
    "absent fails: $DAT_OVERRIDE:3: the library libnowhere.so.2 is not installed" \
    "dapl-shm opens" "exit 0"
same leads_with_what_opens "good dapl-soft dapl-shm dapl-tcp" \
    "$(run | sed -n '3,/^$/s/^  \([^ ]*\).*/\1/p' | xargs)"
{
    for number in 0 1 2; do entry "gone$number" libnowhere.so.2 "ib$number 0"; done
    entry other libelsewhere.so.2 "ib0 0"
} >"$scratch/many"
holds folds_entries_that_fail_for_one_reason "$(DAT_OVERRIDE=$scratch/many run | tr -s ' ')" \
    "gone0 and 2 more fail: the library libnowhere.so.2" "other fails: $scratch/many:4: "
same verbose_keeps_every_failure 4 "$(DAT_OVERRIDE=$scratch/many run -v | grep -c ' fails: ')"
if unshare --map-root-user --net true 2>/dev/null; then
    # shellcheck disable=SC2016 # the inner shell expands these
    same names_the_interfaces_for_a_server " dapl-soft:a opens: dapl-soft at 192.0.2.1" \
        "$(unshare --map-root-user --net sh -c 'PATH=$PATH:/usr/sbin; ip link set lo up &&
            ip link add name a up type veth peer name b && ip link set dev b up &&
            ip address add 192.0.2.1/24 dev a && "$0"' "$datinfo" | grep 'soft:.*opens' | tr -s ' ')"
else
    echo "SKIP datinfo/names_the_interfaces_for_a_server: no network namespace can be made"
fi
holds shows_where_an_ia_listens "$(run dapl-soft:127.0.0.2,127.0.0.3)" \
    "opens: dapl-soft at 127.0.0.2, listening on 127.0.0.2,127.0.0.3"
holds shows_a_named_ias_attributes "$(run good | tr -s ' ')" \
    "provider $provider" "max_eps 1234" "TEST_FEATURE TRUE" "exit 0"
holds fails_for_a_named_ia_that_does_not_open "$(run good other)" "has no entry" "exit 1"
holds shows_what_the_fallback_hides "$(DAPL_FALLBACK=soft run unplugged)" \
    "opens: " "only by DAPL_FALLBACK=soft: $DAT_OVERRIDE:2:" "exit 0"
holds reads_a_pipe "$(entry piped "$provider" ok | DAT_OVERRIDE=/dev/stdin run piped)" "exit 0"

cp "$provider" "$scratch/libdaplofa.so.2"
{
    entry scm /nowhere/libdaploscm.so.2 "mlx4_0 1"
    entry cma libdaplofa.so.2 "ib0 0"
} >"$scratch/replaced"
same says_when_another_library_stands_in \
    " by libdaplofa.so.2 in place of /nowhere/libdaploscm.so.2; its peers must use that too" \
    "$(DAT_OVERRIDE=$scratch/replaced LD_LIBRARY_PATH=$scratch:$LD_LIBRARY_PATH run |
        grep 'in place of' | tr -s ' ')"

holds warns_of_bad_settings \
    "$(DAPL_FALBACK=soft dapl_tcp_crc=on DAPL_NONSENSICAL=1 DAPL_CM_TOS=300 DAPL_WR_MAX=9 run |
        tr -s ' ')" \
    "DAPL_FALBACK is not a setting; did you mean DAPL_FALLBACK?" "did you mean DAPL_TCP_CRC?" \
    "DAPL_NONSENSICAL is not a setting" "DAPL_CM_TOS=300 is ignored" "DAPL_WR_MAX 9: "
holds shows_this_process_limits "$( (ulimit -S -l 4 -n 200 && run) | tr -s ' ')" \
    "memlock 4096 bytes" "descriptors 200 files"
holds shows_the_shared_memory_paths "$(DAPL_SHM_DIRECT=off run | tr -s ' ')" \
    "ring works" "mapped works" "direct unavailable: DAPL_SHM_DIRECT is off"

holds check_goes_line_by_line "$(run --check)" \
    "$DAT_OVERRIDE:1: ok: good u2.0" "$DAT_OVERRIDE:4: skipped: " "1 fault to mend" "exit 1"
echo 'short u2.0 nonthreadsafe default libx.so dapl.2.0 "ib0 0"' >"$scratch/short"
holds check_passes_a_warning "$(run --check "$scratch/short")" ":1: warning: " "exit 0"
holds strict_check_fails_a_warning "$(run --check --strict "$scratch/short")" "exit 1"
holds check_fails_without_its_file "$(run --check "$scratch/none")" "No such file" "exit 1"
holds the_sample_is_clean "$(run --check --strict "$(dirname "$0")/../../dat/dat.conf.sample")" \
    "ok: dapl-soft" "exit 0"

"$datinfo" --generate >"$scratch/generated"
holds a_generated_file_is_clean "$(run --check --strict "$scratch/generated")" \
    "ok: dapl-tcp" "exit 0"
holds a_generated_entry_opens "$(DAT_OVERRIDE=$scratch/generated run dapl-shm)" "exit 0"

holds refuses_a_wrong_option "$(run --frobnicate)" "frobnicate" "exit 2"
holds refuses_options_that_conflict "$(run --generate --check)" "exit 2"
for wrong in --watch "--pid 0" "--pid $$ dapl-soft" "--pid $$ --processes" "--pid $$ --log-mask on"; do
    # shellcheck disable=SC2086 # one argument for each word
    holds "refuses_$(tr -cs '[:lower:]' _ <<<"$wrong" | sed 's/^_//; s/_$//')" "$(run $wrong)" "exit 2"
done
holds escapes_control_characters "$(run $'a\e[2Jb')" 'a\x1b[2Jb'

if ! command -v jq >/dev/null; then
    echo "SKIP datinfo/json: jq is not installed"
    exit
fi
same json_survives_a_provider_that_prints '[true,1234,false,3,"error"]' \
    "$("$datinfo" --json | jq -c '[.adapters[0] | .opens, .attributes.max_eps] +
        [.adapters[2] | .opens, .entry.line] + [.dat_conf.diagnostics[0].severity]')"
same json_keeps_text_as_text 'q"\é\xff\x0a' \
    "$("$datinfo" --json $'q"\\\xc3\xa9\xff\n' 2>/dev/null | jq -r '.adapters[0].name')"
same json_check '[3,4]' \
    "$("$datinfo" --check --json 2>/dev/null | jq -c '[(.entries | length), .diagnostics[0].line]')"
