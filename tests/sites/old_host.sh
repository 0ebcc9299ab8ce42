#!/bin/bash
# Repeats the behaviour tests of direct access as on an older host: the C library registers no
# restartable sequences, and the kernel's version is one whose copies cannot be trusted with a tail.
set -uo pipefail
old_host=(env GLIBC_TUNABLES=glibc.pthread.rseq=0 DAPPLE_TEST_IAS=dapl-shm setarch --uname-2.6)

if ! "${old_host[@]}" true; then
    echo "SKIP sites/old_host: cannot change the kernel version that a process sees"
    exit 77
fi

# Such a host waits for a stopped peer, as dapple-soft(7) says, so no case here stops one.
"${old_host[@]}" "${top_builddir:-.}/tests/behaviour-tests" \
    allocator/it_serves_as_the_local_side allocator/a_peer_follows_it \
    last_bytes/of_a_write_at_every_alignment last_bytes/a_flag_at_the_end \
    revocation/under_a_peers_traffic revocation/in_the_middle |
    sed -E 's,^(PASS|FAIL|SKIP) ,&sites/old_host/,'
