#!/bin/sh
# Checks that the test runner reports each outcome correctly. Run it from the top of a build tree.
failed=0

# expect FILTER STATUS TEXT...: the chosen samples must exit with STATUS and print each TEXT.
expect() {
    filter=$1 wanted=$2
    shift 2
    output=$(DAPPLE_TEST_IAS=one,two tests/support-samples "$filter" 2>&1)
    [ $? -eq "$wanted" ] && verdict=PASS || verdict=FAIL
    for text; do
        case $output in *"$text"*) ;; *) verdict=FAIL ;; esac
    done
    echo "$verdict runner/$filter"
    [ "$verdict" = PASS ] && return
    echo "$output" | sed 's/^/    /'
    failed=1
}

expect passes 0 'PASS samples/passes'
expect names_its_ia 0 'PASS samples/names_its_ia/one' 'opened two'
expect applies_to_one_ia 0 'PASS samples/applies_to_one_ia/two'
expect has_a_bad_condition 1 'FAIL samples/has_a_bad_condition/one' 'no answer'
expect skips 0 'SKIP samples/skips: no such device'
expect compares 1 'FAIL samples/compares' 'samples.cpp:' '2 + 2 is 4, expected 5' 'with round 7'
expect Classic 1 'FAIL dapple::test::Classic::fails' 'Expected: 1'
expect crashes 1 'FAIL samples/crashes' 'killed by a signal'
expect hangs 1 'FAIL samples/hangs' 'still running'
expect has_a_bad_peer 1 'FAIL samples/has_a_bad_peer' 'in the peer'
expect has_a_bad_thread 1 'FAIL samples/has_a_bad_thread' 'in the thread'
expect misspelt 2 'no test has such a name'
exit $failed
