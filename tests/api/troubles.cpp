// Situations in which uDAPL's providers let their users down.
#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "tests/api/fixtures.hpp"
#include "tests/support/os/sandbox.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

std::string host_of(const Adapter& adapter) {
    sockaddr_storage address = adapter.address();
    char name[INET6_ADDRSTRLEN];
    const void* host = &reinterpret_cast<sockaddr_in&>(address).sin_addr;
    if (address.ss_family == AF_INET6) host = &reinterpret_cast<sockaddr_in6&>(address).sin6_addr;
    return inet_ntop(address.ss_family, host, name, sizeof name);
}

}  // namespace

DAPPLE_TEST(an_interface_an_address_and_a_host_name_all_open_after_a_failure) {
    for (const char* place : {"lo", "127.0.0.1", "localhost"}) {
        const Context context(place);
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
        CHECK_RETURNS(DAT_INVALID_ADDRESS, dat_ia_open("dapl-soft:203.0.113.7", 8, &async, &ia));
        CHECK_CONTAINS(dapple_open_failure(), "203.0.113.7");

        const Adapter adapter(text("dapl-soft:", place));
        CHECK_EQUAL("127.0.0.1", host_of(adapter));
        connect(adapter.endpoint(), adapter, adapter.endpoint());
    }
}

DAPPLE_IA_TEST(a_setting_of_udapls_that_has_no_effect_draws_one_warning) {
    set_setting("DAPL_UCM_TX_BURST", "50");
    set_setting("DAPL_CM_TOS", "0");
    const Capture log(STDERR_FILENO);
    Adapter().close();
    const std::string warning = log.text();
    CHECK_CONTAINS(warning, "DAPL_UCM_TX_BURST has no effect");
    CHECK_EQUAL(1, std::ranges::count(warning, '\n'));
    Adapter().close();
    CHECK_EQUAL(warning, log.text());
}

DAPPLE_IA_TEST(a_small_memlock_limit_is_no_obstacle_or_is_named) {
    Adapter adapter;
    const Buffer memory = adapter.buffer(8 * mib);
    CHECK_OK(dat_lmr_free(memory.lmr));
    const rlimit small{64 * kib, 64 * kib};
    CHECK_EQUAL(0, setrlimit(RLIMIT_MEMLOCK, &small));
    const Capture log(STDERR_FILENO);
    constexpr uid_t nobody = 65534;
    const bool unprivileged = geteuid() == 0 && !adapter.is_soft() && seteuid(nobody) == 0;
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_lmr_create(
        adapter.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data}, memory.size, adapter.pz,
        DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr);
    if (unprivileged) CHECK_EQUAL(0, seteuid(0));
    if (adapter.is_soft()) return CHECK_OK(code);
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, code);
    CHECK_CONTAINS(log.text(), "memlock limit is 64 KiB, 8 MiB asked");
    CHECK_CONTAINS(log.text(), "ulimit -l");
}

DAPPLE_IA_TEST(a_burst_of_requests_far_beyond_the_evds_length_is_held) {
    const Adapter near;
    const Adapter far;
    const int ranks = near.is_soft() ? 200 : 24;
    const Listener listener(far, 8);
    const auto shared_evds = [](const Adapter& adapter) {
        const Evd all = adapter.evd(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG, 8);
        return EndpointOptions{.depth = 1, .receives = all, .requests = all, .connection = all};
    };
    const EndpointOptions clients = shared_evds(near);
    const EndpointOptions servers = shared_evds(far);
    for (int i = 0; i < ranks; ++i) start_connect(near.endpoint(clients), listener.service);
    for (int i = 0; i < ranks; ++i) listener.accept(far.endpoint(servers));
    for (int i = 0; i < ranks; ++i) clients.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    clients.connection.expect_empty();
    listener.requests.expect_empty();
    far.async.expect_empty();
}

DAPPLE_IA_TEST(the_callers_timeout_ends_an_attempt_and_the_log_names_the_peer) {
    const Adapter adapter;
    const Listener unanswered(adapter);
    const Endpoint client = adapter.endpoint();
    client.receive({}, 1);
    const Capture log(STDERR_FILENO);
    const Deadline due(std::chrono::milliseconds(50));
    start_connect(client, unanswered.service, 50'000);
    client.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
    CHECK(due.passed());
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, client.state());
    client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    sleep_until([&] { return log.text().ends_with('\n'); }, "a line in the log");
    CHECK_CONTAINS(log.text(), host_of(adapter));
    CHECK_CONTAINS(log.text(), text(unanswered.qualifier.value()));
    CHECK_CONTAINS(log.text(), ia_name());
}

DAPPLE_IA_TEST(the_librarys_own_ports_do_not_collide_with_listeners, on_tcp) {
    enter_own_network();  // or another program's connection may have the same port
    Pair pair;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    const Service service{pair.b.address(), query(pair.client).local_port_qual};
    const Evd requests = pair.b.evd(DAT_EVD_CR_FLAG);
    CHECK_OK(dat_psp_create(pair.b.ia, service.qualifier, requests.handle, {}, &psp));
    start_connect(pair.a.endpoint(), service);
    next_arrival(requests);
    expect_message_passes(pair);
}

// This does not apply to verbs: a device answers for a frozen process.
DAPPLE_IA_TEST(a_disconnect_from_a_frozen_peer_ends_and_returns_the_work, on_soft) {
    setenv("DAPL_CLOSE_TIMEOUT_MS", "100", 1);
    Peer server([](Channel& client) {
        const Adapter adapter;
        accept_from(client, adapter, adapter.endpoint());
        accept_from(client, adapter, adapter.endpoint());
        client.await();
    });
    Adapter adapter;
    const Endpoint ends[] = {connect_to(server, adapter.endpoint()),
                             connect_to(server, adapter.endpoint())};
    server.stop();
    for (const DAT_CLOSE_FLAGS flags : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
        const Endpoint& end = ends[flags];
        end.send(adapter.buffer(mib), 1);
        end.disconnect(flags);
        end.connection.expect_end();
        end.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    }
    server.resume();
    server.notify();
}

DAPPLE_IA_TEST(a_forked_child_is_refused_its_parents_handles_and_exits) {
    Pair pair;
    const pid_t child = fork();
    if (child == 0) {
        DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
        const bool as_documented =
            DAT_GET_TYPE(pair.client.try_post({})) == DAT_INVALID_HANDLE &&
            DAT_GET_TYPE(dat_pz_create(pair.a.ia, &pz)) == DAT_INVALID_HANDLE &&
            dat_ia_close(pair.a.ia, DAT_CLOSE_ABRUPT_FLAG) == DAT_SUCCESS;
        // The sanitizers' exit handlers do not expect a fork among threads.
        (DAPPLE_SANITIZED ? _exit : exit)(as_documented ? 0 : 1);
    }
    int status = -1;
    CHECK_EQUAL(child, waitpid(child, &status, 0));
    CHECK_EQUAL(0, status);
    expect_message_passes(pair);
}

}  // namespace dapple::test
