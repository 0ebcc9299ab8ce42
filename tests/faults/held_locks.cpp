// A thread that faults inside a DAT call keeps its endpoint's or EVD's lock. Calls and timers that
// need that lock must leave the rest of the IA running.
#include "tests/faults/faulting_call.hpp"

namespace dapple::test {
namespace {

FaultingCall hold_lock(const Evd& evd) {
    DAT_EVENT software{};
    software.event_number = DAT_SOFTWARE_EVENT;
    CHECK_OK(dat_evd_post_se(evd.handle, &software));
    return FaultingCall([handle = evd.handle](void* event) {
        CHECK_OK(dat_evd_dequeue(handle, static_cast<DAT_EVENT*>(event)));
    });
}

// Makes control calls for a while, and then ends the fault.
void expect_control_calls_to_work(const Adapter& adapter, FaultingCall& fault,
                                  std::chrono::milliseconds time = std::chrono::milliseconds(40)) {
    const Thread watchdog([&] {
        std::atomic<bool> done = false;
        const Thread calls([&] {
            settle(time);
            DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
            CHECK_OK(dat_pz_create(adapter.ia, &pz));
            CHECK_OK(dat_pz_free(pz));
            done = true;
        });
        const Deadline deadline;
        while (!done && !deadline.passed()) settle(std::chrono::milliseconds(1));
        const bool in_time = done;
        fault.finish();
        CHECK(in_time);
    });
}

using Calls = std::vector<std::pair<const char*, std::function<DAT_RETURN()>>>;

template <typename Held>
void expect_each_to_wait_alone(const Adapter& adapter, const Held& held, const Calls& calls) {
    for (const auto& named : calls) {
        const Context context(named.first);
        FaultingCall fault = hold_lock(held);
        const Thread waiting([&] { CHECK_OK(named.second()); });
        expect_control_calls_to_work(adapter, fault);
    }
}

DAPPLE_IA_TEST(calls_on_an_endpoint_wait_alone) {
    Pair pair;
    DAT_EP_HANDLE ep = pair.client.handle;
    DAT_EP_PARAM parameters{};
    DAT_COUNT count = 0;
    expect_each_to_wait_alone(
        pair.a, pair.client,
        {
            {"query", [&] { return dat_ep_query(ep, DAT_EP_FIELD_ALL, &parameters); }},
            {"recv_query", [&] { return dat_ep_recv_query(ep, &count, nullptr); }},
            {"disconnect", [&] { return dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG); }},
            {"reset", [&] { return dat_ep_reset(ep); }},
        });
    pair.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

DAPPLE_IA_TEST(calls_on_an_evd_wait_alone) {
    const Adapter adapter;
    const Evd held = adapter.evd(DAT_EVD_SOFTWARE_FLAG);
    DAT_EVD_HANDLE evd = held.handle;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_create(adapter.ia, DAT_OS_WAIT_PROXY_AGENT{}, &cno));
    DAT_EVD_PARAM parameters{};
    expect_each_to_wait_alone(
        adapter, held,
        {
            {"query", [&] { return dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters); }},
            {"resize", [&] { return dat_evd_resize(evd, 128); }},
            {"disable", [&] { return dat_evd_disable(evd); }},
            {"modify_cno", [&] { return dat_evd_modify_cno(evd, cno); }},
            {"set_unwaitable", [&] { return dat_evd_set_unwaitable(evd); }},
            {"free", [&] { return dat_evd_free(evd); }},
        });
}

DAPPLE_IA_TEST(a_connect_timeout_fires_once_the_lock_is_free) {
    const Adapter client;
    const Adapter server;
    const Listener listener(server);
    const Endpoint endpoint = client.endpoint();
    start_connect(endpoint, listener.service, 500'000 * slowdown());
    listener.next_request();
    FaultingCall fault = hold_lock(endpoint);
    expect_control_calls_to_work(client, fault, std::chrono::milliseconds(600) * slowdown());
    endpoint.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
}

DAPPLE_IA_TEST(a_free_waits_for_a_bind_that_has_released_the_control_lock, has_pz_windows) {
    Pair pair;
    const Buffer region = pair.a.buffer(64);
    const DAT_LMR_TRIPLET range = region.local();
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    CHECK_OK(dat_rmr_create(pair.a.pz, &rmr));
    FaultingCall fault = hold_lock(pair.client);
    DAT_RETURN bound = DAT_SUCCESS;
    DAT_RETURN freed = DAT_SUCCESS;
    {
        const Thread binding([&] {
            bound =
                dat_rmr_bind(rmr, nullptr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA,
                             pair.client.handle, cookie(0), DAT_COMPLETION_DEFAULT_FLAG, nullptr);
        });
        settle();
        const Thread freeing([&] { freed = dat_lmr_free(region.lmr); });
        expect_control_calls_to_work(pair.a, fault);
    }
    CHECK((bound == DAT_SUCCESS) != (freed == DAT_SUCCESS));
}

}  // namespace
}  // namespace dapple::test
