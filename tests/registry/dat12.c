/* A program as it would have been written for DAT 1.2. It connects to itself on the IA named by its
 * argument, dapl-shm by default, and uses every call whose arguments changed in DAT 2.0. */
#include <dat/udat.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE 60000000
#define CHECK(condition) check((condition), #condition, __LINE__)
#define OK(call) check_code((call), DAT_SUCCESS, #call, __LINE__)
#define FAILS(type, call) check_code((call), type, #call, __LINE__)
#define RUN(step) (current = #step, step(), printf("PASS dat12/%s\n", current))

static const char* current;
static const char* ia_name = "dapl-shm";
static DAT_IA_HANDLE ia;
static DAT_IA_ADDRESS_PTR address;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE requests, client_evd, server_evd, recv_evd;
static DAT_PSP_HANDLE psp;
static DAT_CONN_QUAL qualifier;
static DAT_EP_HANDLE client, server;
static DAT_SRQ_HANDLE srq;
static DAT_LMR_HANDLE lmr;
static DAT_LMR_CONTEXT lmr_context;
static DAT_RMR_CONTEXT rmr_context;
static char memory[4096];

static void check(int holds, const char* what, int line) {
    if (holds) return;
    printf("FAIL dat12/%s\n    line %d: %s\n", current, line, what);
    exit(1);
}

static void check_code(DAT_RETURN code, DAT_RETURN type, const char* what, int line) {
    const char* major;
    const char* minor;
    if (DAT_GET_TYPE(code) == type) return;
    dat_strerror(code, &major, &minor);
    printf("FAIL dat12/%s\n    line %d: %s gives %s %s\n", current, line, what, major, minor);
    exit(1);
}

static DAT_DTO_COOKIE cookie(DAT_UINT64 number) {
    DAT_DTO_COOKIE result;
    result.as_64 = number;
    return result;
}

/* By position, which only the 1.2 layout satisfies. */
static DAT_LMR_TRIPLET local(size_t offset, DAT_VLEN length) {
    DAT_LMR_TRIPLET result = {lmr_context, 0, (DAT_VADDR)(uintptr_t)&memory[offset], length};
    return result;
}

static DAT_RMR_TRIPLET remote(DAT_RMR_CONTEXT context, size_t offset, DAT_VLEN length) {
    DAT_RMR_TRIPLET result;
    result.rmr_context = context;
    result.pad = 0;
    result.target_address = (DAT_VADDR)(uintptr_t)&memory[offset];
    result.segment_length = length;
    return result;
}

static DAT_EVENT_DATA expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
    DAT_EVENT event;
    DAT_COUNT more;
    OK(dat_evd_wait(evd, PATIENCE, 1, &event, &more));
    CHECK(event.event_number == number && event.evd_handle == evd);
    return event.event_data;
}

static void expect_transfer(DAT_EVD_HANDLE evd, DAT_UINT64 number, DAT_VLEN length) {
    DAT_DTO_COMPLETION_EVENT_DATA data =
        expect(evd, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;
    const uint64_t* transferred = &data.transfered_length;
    CHECK(data.status == DAT_DTO_SUCCESS && data.user_cookie.as_64 == number);
    CHECK(*transferred == length);
}

static void opens_and_queries(void) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_ATTR attr;
    DAT_PROVIDER_ATTR provider;
    DAT_PROVIDER_INFO info;
    DAT_PROVIDER_INFO* list[1];
    DAT_COUNT count;
    list[0] = &info;
    OK(dat_registry_list_providers(1, &count, list));
    CHECK(count == 0 || (info.dapl_version_major == 1 && info.dapl_version_minor == 2));

    OK(dat_ia_open(ia_name, 8, &async_evd, &ia));
    OK(dat_ia_query(ia, &async_evd, DAT_IA_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider));
    CHECK(attr.max_mtu_size >= sizeof memory && attr.max_rdma_read_per_ep > 0);
    CHECK(attr.max_lmr_block_size != 0xFFFFFFFFU);
    CHECK(provider.dapl_version_major == DAT_VERSION_MAJOR && DAT_VERSION_MAJOR == 1);
    address = attr.ia_address_ptr;
    OK(dat_pz_create(ia, &pz));
}

static void registers_memory(void) {
    DAT_REGION_DESCRIPTION region;
    DAT_LMR_PARAM param;
    DAT_LMR_TRIPLET segment;
    DAT_VLEN size;
    DAT_VADDR start;
    region.for_va = memory;
    OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof memory, pz, DAT_MEM_PRIV_ALL_FLAG,
                      &lmr, &lmr_context, &rmr_context, &size, &start));
    CHECK(size == sizeof memory && start == (DAT_VADDR)(uintptr_t)memory);
    OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
    CHECK(param.lmr_context == lmr_context && param.pz_handle == pz);
    segment = local(0, 16);
    OK(dat_lmr_sync_rdma_read(ia, &segment, 1));
    OK(dat_lmr_sync_rdma_write(ia, &segment, 1));
}

static void notifies_of_a_software_event(void) {
    DAT_CNO_HANDLE cno;
    DAT_CNO_PARAM param;
    DAT_EVD_HANDLE evd, triggered;
    DAT_EVENT event;
    OK(dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    OK(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, &param));
    CHECK(param.ia_handle == ia && param.agent.proxy_agent_func == NULL);
    OK(dat_evd_create(ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
    event.event_number = DAT_SOFTWARE_EVENT;
    event.event_data.software_event_data.pointer = memory;
    OK(dat_evd_post_se(evd, &event));
    OK(dat_cno_wait(cno, PATIENCE, &triggered));
    memset(&event, 0, sizeof event);
    OK(dat_evd_dequeue(triggered, &event));
    CHECK(event.event_data.software_event_data.pointer == memory);
    FAILS(DAT_QUEUE_EMPTY, dat_evd_dequeue(evd, &event));
    OK(dat_evd_free(evd));
    OK(dat_cno_free(cno));
}

static void makes_endpoints(void) {
    const DAT_EVD_FLAGS streams =
        (DAT_EVD_FLAGS)(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_RMR_BIND_FLAG);
    DAT_SRQ_ATTR srq_attr = {8, 2, DAT_SRQ_LW_DEFAULT};
    DAT_EP_PARAM param;
    OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests));
    OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, streams, &client_evd));
    OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, streams, &server_evd));
    OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &recv_evd));
    OK(dat_srq_create(ia, pz, &srq_attr, &srq));

    OK(dat_ep_create(ia, pz, recv_evd, client_evd, client_evd, NULL, &client));
    OK(dat_ep_query(client, DAT_EP_FIELD_ALL, &param));
    param.ep_attr.max_request_dtos = 11;
    OK(dat_ep_modify(client, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &param));
    OK(dat_ep_query(client, DAT_EP_FIELD_ALL, &param));
    CHECK(param.ep_attr.max_request_dtos == 11 && param.recv_evd_handle == recv_evd);

    param.ep_attr.max_mtu_size = 2048;
    OK(dat_ep_create_with_srq(ia, pz, recv_evd, server_evd, server_evd, srq, &param.ep_attr,
                              &server));
    OK(dat_ep_query(server, DAT_EP_FIELD_ALL, &param));
    CHECK(param.ep_attr.max_message_size == 2048 && param.srq_handle == srq);
}

static DAT_CR_HANDLE request_connection(void) {
    static char greeting[] = "hello";
    DAT_CR_HANDLE cr;
    DAT_CR_PARAM param;
    OK(dat_ep_connect(client, address, qualifier, PATIENCE, sizeof greeting, greeting,
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    cr = expect(requests, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle;
    OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
    CHECK(strcmp((const char*)param.private_data, greeting) == 0);
    return cr;
}

static void rejects_and_accepts(void) {
    OK(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
    OK(dat_cr_reject(request_connection()));
    expect(client_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
    OK(dat_ep_reset(client));
    OK(dat_cr_accept(request_connection(), server, 0, NULL));
    CHECK(expect(client_evd, DAT_CONNECTION_EVENT_ESTABLISHED).connect_event_data.ep_handle ==
          client);
    expect(server_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void sends_and_receives(void) {
    DAT_LMR_TRIPLET pieces[2];
    DAT_LMR_TRIPLET landing = local(100, 64);
    memcpy(memory, "scatter-gather", 14);
    pieces[0] = local(8, 6);
    pieces[1] = local(0, 7);
    OK(dat_srq_post_recv(srq, 1, &landing, cookie(1)));
    OK(dat_ep_post_send(client, 2, pieces, cookie(2), DAT_COMPLETION_DEFAULT_FLAG));
    expect_transfer(client_evd, 2, 13);
    expect_transfer(recv_evd, 1, 13);
    CHECK(strcmp(&memory[100], "gatherscatter") == 0);

    OK(dat_ep_post_recv(client, 0, NULL, cookie(3), DAT_COMPLETION_DEFAULT_FLAG));
    OK(dat_ep_post_send(server, 0, NULL, cookie(4), DAT_COMPLETION_DEFAULT_FLAG));
    expect_transfer(server_evd, 4, 0);
    expect_transfer(recv_evd, 3, 0);
}

static void refuses_what_it_cannot_convert(void) {
    DAT_LMR_TRIPLET huge = local(0, UINT64_C(0x100000008));
    FAILS(DAT_LENGTH_ERROR,
          dat_ep_post_send(client, 1, &huge, cookie(0), DAT_COMPLETION_DEFAULT_FLAG));
    FAILS(DAT_INVALID_PARAMETER,
          dat_ep_post_recv(client, 65, &huge, cookie(0), DAT_COMPLETION_DEFAULT_FLAG));
}

static void writes_and_reads(void) {
    DAT_LMR_TRIPLET source = local(0, 7);
    DAT_LMR_TRIPLET sink = local(300, 7);
    DAT_RMR_TRIPLET target = remote(rmr_context, 200, 7);
    OK(dat_ep_post_rdma_write(client, 1, &source, cookie(5), &target, DAT_COMPLETION_DEFAULT_FLAG));
    expect_transfer(client_evd, 5, 7);
    OK(dat_ep_post_rdma_read(client, 1, &sink, cookie(6), &target, DAT_COMPLETION_DEFAULT_FLAG));
    expect_transfer(client_evd, 6, 7);
    CHECK(strcmp(&memory[300], "scatter") == 0);
}

static void binds_a_window(void) {
    DAT_RMR_HANDLE rmr;
    DAT_RMR_PARAM param;
    DAT_RMR_CONTEXT context;
    DAT_RMR_TRIPLET target;
    DAT_LMR_TRIPLET window = local(8, 6);
    DAT_LMR_TRIPLET sink = local(400, 6);
    OK(dat_rmr_create(pz, &rmr));
    OK(dat_rmr_bind(rmr, &window, DAT_MEM_PRIV_REMOTE_READ_FLAG, server, cookie(7),
                    DAT_COMPLETION_DEFAULT_FLAG, &context));
    CHECK(expect(server_evd, DAT_RMR_BIND_COMPLETION_EVENT).rmr_completion_event_data.status ==
          DAT_RMR_BIND_SUCCESS);
    OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
    CHECK(param.rmr_context == context && memcmp(&param.lmr_triplet, &window, sizeof window) == 0);
    target = remote(context, 8, 6);
    OK(dat_ep_post_rdma_read(client, 1, &sink, cookie(8), &target, DAT_COMPLETION_DEFAULT_FLAG));
    expect_transfer(client_evd, 8, 6);
    CHECK(strcmp(&memory[400], "gather") == 0);
    OK(dat_rmr_free(rmr));
}

static void closes_gracefully(void) {
    OK(dat_ep_disconnect(client, DAT_CLOSE_GRACEFUL_FLAG));
    expect(client_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
    expect(server_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
    OK(dat_ep_free(client));
    OK(dat_ep_free(server));
    OK(dat_srq_free(srq));
    OK(dat_psp_free(psp));
    OK(dat_evd_free(requests));
    OK(dat_evd_free(client_evd));
    OK(dat_evd_free(server_evd));
    OK(dat_evd_free(recv_evd));
    OK(dat_lmr_free(lmr));
    OK(dat_pz_free(pz));
    OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

int main(int argc, char** argv) {
    if (argc > 1) ia_name = argv[1];
    RUN(opens_and_queries);
    RUN(registers_memory);
    RUN(notifies_of_a_software_event);
    RUN(makes_endpoints);
    RUN(rejects_and_accepts);
    RUN(sends_and_receives);
    RUN(refuses_what_it_cannot_convert);
    RUN(writes_and_reads);
    RUN(binds_a_window);
    RUN(closes_gracefully);
    return 0;
}
