/* Bounces a numbered message between two processes, through the C API.
 *
 *     ping_pong IA                    the server; it prints its qualifier
 *     ping_pong IA HOST QUALIFIER     the client
 */
#define _POSIX_C_SOURCE 200809L

#include <dat2/udat.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 100, CONNECT_MICROSECONDS = 30 * 1000 * 1000 };

struct side {
    DAT_IA_HANDLE ia;
    DAT_EVD_HANDLE sent, received, connection;
    DAT_EP_HANDLE ep;
    DAT_LMR_CONTEXT key;
    struct {
        uint64_t out, in;
    } memory;
};

static void die(const char* what, const char* why) {
    fprintf(stderr, "ping_pong: %s: %s\n", what, why);
    exit(1);
}

static void check(DAT_RETURN code, const char* call) {
    const char *type = "unknown error", *subtype;
    if (code == DAT_SUCCESS) return;
    dat_strerror(code, &type, &subtype);
    die(call, type);
}
#define CHECK(function, ...) check(function(__VA_ARGS__), #function)

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER wanted, const char* what) {
    DAT_EVENT event;
    DAT_COUNT more;
    CHECK(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
    if (event.event_number != wanted ||
        (wanted == DAT_DTO_COMPLETION_EVENT &&
         event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)) {
        die(what, "the peer is not there");
    }
    return event;
}

static void open_side(struct side* s, char* name) {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_PZ_HANDLE pz;
    DAT_LMR_HANDLE lmr;
    DAT_REGION_DESCRIPTION region = {.for_va = &s->memory};
    DAT_RMR_CONTEXT remote_key;
    DAT_VLEN size;
    DAT_VADDR address;

    CHECK(dat_ia_open, name, 8, &async, &s->ia);
    CHECK(dat_pz_create, s->ia, &pz);
    CHECK(dat_lmr_create, s->ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof s->memory, pz,
          DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA, &lmr,
          &s->key, &remote_key, &size, &address);
    CHECK(dat_evd_create, s->ia, 16, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &s->sent);
    CHECK(dat_evd_create, s->ia, 16, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &s->received);
    CHECK(dat_evd_create, s->ia, 4, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &s->connection);
    CHECK(dat_ep_create, s->ia, pz, s->received, s->sent, s->connection, NULL, &s->ep);
}

static void post_receive(struct side* s) {
    DAT_LMR_TRIPLET into = {(uintptr_t)&s->memory.in, sizeof s->memory.in, s->key};
    CHECK(dat_ep_post_recv, s->ep, 1, &into, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG);
}

/* The receive for the answer is posted first, so that it is there when the answer arrives. */
static void send_number(struct side* s, uint64_t number) {
    DAT_LMR_TRIPLET from = {(uintptr_t)&s->memory.out, sizeof s->memory.out, s->key};
    s->memory.out = number;
    post_receive(s);
    CHECK(dat_ep_post_send, s->ep, 1, &from, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG);
    await(s->sent, DAT_DTO_COMPLETION_EVENT, "sending");
}

static uint64_t receive_number(struct side* s) {
    await(s->received, DAT_DTO_COMPLETION_EVENT, "receiving");
    return s->memory.in;
}

static void run_server(struct side* s) {
    DAT_EVD_HANDLE requests;
    DAT_PSP_HANDLE listener;
    DAT_CONN_QUAL qualifier;
    CHECK(dat_evd_create, s->ia, 4, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests);
    CHECK(dat_psp_create_any, s->ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &listener);
    fprintf(stderr, "listening on %" PRIu64 "\n", qualifier);

    const DAT_EVENT request = await(requests, DAT_CONNECTION_REQUEST_EVENT, "listening");
    post_receive(s);
    CHECK(dat_cr_accept, request.event_data.cr_arrival_event_data.cr_handle, s->ep, 0, NULL);
    await(s->connection, DAT_CONNECTION_EVENT_ESTABLISHED, "accepting");
    for (int round = 0; round < ROUNDS; ++round) send_number(s, receive_number(s));
}

static void run_client(struct side* s, const char* host, DAT_CONN_QUAL qualifier) {
    const struct addrinfo hints = {.ai_family = AF_INET};
    struct addrinfo* server;
    const int error = getaddrinfo(host, NULL, &hints, &server);
    if (error != 0) die(host, gai_strerror(error));
    CHECK(dat_ep_connect, s->ep, server->ai_addr, qualifier, CONNECT_MICROSECONDS, 0, NULL,
          DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
    freeaddrinfo(server);
    await(s->connection, DAT_CONNECTION_EVENT_ESTABLISHED, "connecting");

    for (uint64_t round = 1; round <= ROUNDS; ++round) {
        send_number(s, round);
        if (receive_number(s) != round) die("receiving", "the wrong number came back");
    }
    CHECK(dat_ep_disconnect, s->ep, DAT_CLOSE_GRACEFUL_FLAG);
}

int main(int argc, char** argv) {
    struct side side = {0};
    if (argc != 2 && argc != 4) die("usage", "ping_pong IA [HOST QUALIFIER]");
    open_side(&side, argv[1]);
    if (argc == 2) {
        run_server(&side);
    } else {
        run_client(&side, argv[2], strtoull(argv[3], NULL, 10));
    }
    await(side.connection, DAT_CONNECTION_EVENT_DISCONNECTED, "disconnecting");
    CHECK(dat_ia_close, side.ia, DAT_CLOSE_ABRUPT_FLAG); /* frees all that the IA holds */
    printf("%d round trips\n", ROUNDS);
    return 0;
}
