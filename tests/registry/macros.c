/* Compiled, never run: uses the macros of the 2.0 headers that no other test does. */
#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

void use_macros(DAT_HANDLE h, DAT_CONTEXT c, void* p) {
    DAT_PROVIDER_ATTR attr;
    DAT_BOOLEAN related;
    const char* message;
    dat_ia_open("name", 8, &h, &h);
    dat_ia_query(h, NULL, DAT_IA_FIELD_IA_MAX_DTO_PER_OP, NULL, DAT_PROVIDER_FIELD_ALL, &attr);
    dat_cno_create(h, DAT_OS_WAIT_PROXY_AGENT_NULL, &h);
    dat_strerror_extension(DAT_ABORT, &message);
    DAT_IA_HA_RELATED(h, NULL, &related);
    dat_ib_post_fetch_and_add(h, 1, p, c, p, 0);
    dat_ib_post_cmp_and_swap(h, 1, 2, p, c, p, 0);
    dat_ib_post_rdma_write_immed(h, 1, p, c, p, 7, 0);
    dat_ib_post_send_ud(h, 1, p, p, c, 0);
    dat_ib_ud_cm_free(h, c);
    dat_ib_ud_ah_free(h, p);
    dat_query_counters(h, DCNT_IA_ALL_COUNTERS, p, 0);
    dat_print_counters(h, DCNT_IA_ALL_COUNTERS, 0);
    dat_ib_start_counter(h, DCNT_IA_LNK);
    dat_ib_stop_counter(h, DCNT_IA_LNK);
    dat_ib_collective_set_clock(h, 1, c);
    dat_ib_collective_read_clock(h, p);
    dat_ib_collective_gatherv(h, p, 1, p, p, p, 0, c, 0);
    dat_ib_collective_alltoallv(h, p, p, p, p, p, p, c, 0);
}
