// dapl-soft chooses shared memory or TCP for each connection, behind one listener.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "tests/support/os/sandbox.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

struct SideSetup {
    const char* ia = "dapl-soft";
    std::function<void()> prepare = [] {};
};

// `link` is null if the two must not connect.
void expect_link(const char* link, const SideSetup& client, const SideSetup& server) {
    const Context context(client.ia, " connecting to ", server.ia);
    Peer listening([&](Channel& parent) {
        server.prepare();
        Adapter adapter(server.ia);
        if (link == nullptr) {
            const Listener listener(adapter);
            parent.put(listener.service);
            parent.await();
            return listener.requests.expect_empty();
        }
        const Endpoint ep = accept_from(parent, adapter, adapter.endpoint());
        CHECK_EQUAL(link, ep.link());
        exchange(parent, adapter, ep);
    });
    client.prepare();
    Adapter adapter(client.ia);
    const Endpoint ep = adapter.endpoint();
    if (link == nullptr) {
        start_connect(ep, listening.get<Service>());
        ep.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
        return listening.notify();
    }
    connect_to(listening, ep);
    CHECK_EQUAL(link, ep.link());
    exchange(listening, adapter, ep);
}

void deny_shared_memory() { deny_system_call(SYS_memfd_create, EPERM); }

void become_another_user() {
    constexpr uid_t nobody = 65534;
    // The libraries may lie where that user cannot read them, so they are loaded first, and kept.
    static const Adapter loaded("dapl-tcp");
    CHECK(setresuid(nobody, nobody, nobody) == 0);
    prctl(PR_SET_DUMPABLE, 1);
}

}  // namespace

DAPPLE_TEST(peers_on_one_host_use_the_best_link_that_both_have) {
    expect_link("shm", {"dapl-soft"}, {"dapl-soft"});
    expect_link("shm", {"dapl-soft"}, {"dapl-shm"});
    expect_link("shm", {"dapl-shm"}, {"dapl-soft"});
    expect_link("tcp", {"dapl-soft"}, {"dapl-tcp"});
    expect_link("tcp", {"dapl-tcp"}, {"dapl-soft"});
}

DAPPLE_TEST(peers_with_no_link_in_common_do_not_connect) {
    expect_link(nullptr, {"dapl-shm"}, {"dapl-tcp"});
    expect_link(nullptr, {"dapl-tcp"}, {"dapl-shm"});
}

DAPPLE_TEST(tcp_is_used_if_neither_side_can_make_shared_memory) {
    require_system_call_filters();
    expect_link("tcp", {.prepare = deny_shared_memory}, {.prepare = deny_shared_memory});
}

DAPPLE_TEST(another_user_gets_tcp_or_a_refusal) {
    if (geteuid() != 0) skip("only root can become another user");
    expect_link("tcp", {}, {.prepare = become_another_user});
    expect_link(nullptr, {"dapl-shm"}, {.prepare = become_another_user});
}

DAPPLE_TEST(one_listener_srq_and_evd_serve_both_links) {
    constexpr size_t each = 20;
    Adapter server("dapl-soft");
    Adapter near("dapl-shm");
    Adapter far("dapl-tcp");
    const Listener listener(server);
    const DAT_SRQ_HANDLE srq = server.srq(2 * each);
    const Evd receives = server.evd(DAT_EVD_DTO_FLAG);
    const Buffer in = server.buffer(2 * each * 8);
    for (size_t i = 0; i < 2 * each; ++i) {
        DAT_LMR_TRIPLET segment = in.slot(i, 8).local();
        CHECK_OK(dat_srq_post_recv(srq, 1, &segment, cookie(i)));
    }
    std::vector<Endpoint> accepted;
    for (Adapter* adapter : {&near, &far}) {
        const Endpoint client = adapter->endpoint();
        accepted.push_back(server.endpoint({.srq = srq, .receives = receives}));
        connect(client, listener, accepted.back());
        const Buffer out = adapter->buffer(each * 8).fill(accepted.size() - 1);
        for (size_t i = 0; i < each; ++i) client.send(out.slot(i, 8));
    }
    CHECK_EQUAL("shm", accepted[0].link());
    CHECK_EQUAL("tcp", accepted[1].link());
    std::array<size_t, 2> taken{};
    for (size_t i = 0; i < 2 * each; ++i) {
        const auto completion = dto(receives.expect(DAT_DTO_COMPLETION_EVENT));
        const size_t from = completion.ep_handle == accepted[0].handle ? 0 : 1;
        in.slot(completion.user_cookie.as_64, 8).expect_pattern(from, 8 * taken[from]++);
    }
    CHECK_EQUAL(each, taken[0]);
}

DAPPLE_TEST(a_qualifier_taken_on_either_link_is_in_use) {
    const Adapter both("dapl-soft");
    const Evd requests = both.evd(DAT_EVD_CR_FLAG);
    for (const char* name : {"dapl-shm", "dapl-tcp"}) {
        const Adapter holder(name);
        Listener listener(holder);
        DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
        const auto listen = [&] {
            return dat_psp_create(both.ia, listener.qualifier.value(), requests.handle,
                                  DAT_PSP_CONSUMER_FLAG, &psp);
        };
        CHECK_RETURNS(DAT_CONN_QUAL_IN_USE, listen());
        listener.close();
        CHECK_OK(listen());  // the failed attempt kept none of the names
        CHECK_OK(dat_psp_free(psp));
    }
}

}  // namespace dapple::test
