// Consumer notification objects: waits, descriptors and proxy agents.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/api/fixtures.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

Evd software_evd_on(const Adapter& adapter, DAT_CNO_HANDLE cno) {
    Evd made;
    CHECK_OK(dat_evd_create(adapter.ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &made.handle));
    return made;
}

DAT_EVD_HANDLE wait_on(DAT_CNO_HANDLE cno) {
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_wait(cno, long_enough(), &evd));
    return evd;
}

// The EVD that has triggered the CNO, or null.
DAT_EVD_HANDLE take_trigger(DAT_CNO_HANDLE cno) {
    DAT_EVD_HANDLE evd = cno;
    const DAT_RETURN code = dat_cno_trigger(cno, &evd);
    CHECK_CODE(bare(evd == DAT_HANDLE_NULL ? DAT_QUEUE_EMPTY : DAT_SUCCESS), code);
    return evd;
}

DAT_CNO_PARAM query_cno(DAT_CNO_HANDLE cno) {
    DAT_CNO_PARAM found{};
    CHECK_OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &found));
    return found;
}

bool is_readable(int descriptor) {
    pollfd watched{descriptor, POLLIN, 0};
    return poll(&watched, 1, 0) == 1;
}

// A proxy agent that counts its calls. It must outlive the IA.
struct Agent {
    DAT_OS_WAIT_PROXY_AGENT proxy() {
        return {this, [](DAT_PVOID self, DAT_EVD_HANDLE evd) {
                    auto& agent = *static_cast<Agent*>(self);
                    agent.last_evd = evd;
                    agent.last_thread = thread_id();
                    if (agent.action) agent.action(evd);
                    ++agent.calls;
                }};
    }
    void await_calls(int count) const {
        sleep_until([&] { return calls >= count; }, "the agent");
    }

    std::function<void(DAT_EVD_HANDLE)> action;
    std::atomic<DAT_EVD_HANDLE> last_evd = this;
    std::atomic<pid_t> last_thread = 0;
    std::atomic<int> calls = 0;
};

}  // namespace

DAPPLE_IA_TEST(cno_calls_check_their_arguments) {
    const Adapter adapter;
    const Adapter other;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    DAT_FD descriptor = -1;
    CHECK_CODE(bad_argument(3), dat_cno_create(adapter.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, nullptr));
    CHECK_CODE(bad_argument(2), dat_cno_fd_create(adapter.ia, nullptr, &cno));
    CHECK_CODE(bad_argument(3), dat_cno_fd_create(adapter.ia, &descriptor, nullptr));
    cno = make_cno(adapter);
    CHECK_CODE(bad_argument(3), dat_cno_wait(cno, 0, nullptr));
    CHECK_CODE(bad_argument(2), dat_cno_trigger(cno, nullptr));
    const Evd evd = software_evd_on(adapter, cno);
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_evd_modify_cno(evd.handle, adapter.pz));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_evd_modify_cno(evd.handle, make_cno(other)));
    CHECK_EQUAL(cno, query(evd).cno_handle);
}

DAPPLE_IA_TEST(a_cno_wait_times_out_with_queue_empty_and_no_evd) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    CHECK_EQUAL(DAT_PROXY_TYPE_NONE, query_cno(cno).proxy_type);
    software_evd_on(adapter, cno);
    for (const DAT_TIMEOUT timeout : {0, 5000}) {
        DAT_EVD_HANDLE evd = cno;
        const Deadline due{std::chrono::microseconds(timeout)};
        CHECK_CODE(bare(DAT_QUEUE_EMPTY), dat_cno_wait(cno, timeout, &evd));
        CHECK(due.passed());
        CHECK(evd == DAT_HANDLE_NULL);
    }
}

DAPPLE_IA_TEST(every_stream_wakes_a_cno_waiter) {
    const Adapter near;
    const Adapter far;
    const Listener listener(far);
    const Endpoint client = near.endpoint();
    const Endpoint server = far.endpoint();
    const DAT_CNO_HANDLE cno = make_cno(far);
    const Evd software = software_evd_on(far, cno);
    for (const Evd evd :
         {listener.requests, server.connection, server.receives, server.requests, far.async}) {
        CHECK_OK(dat_evd_modify_cno(evd.handle, cno));
    }
    const auto wakes = [&](Evd evd, const std::function<void()>& cause) {
        CnoWaiter waiter(cno);
        cause();
        CHECK_OK(waiter.call.result());
        CHECK_EQUAL(evd.handle, waiter.evd);
        const std::optional<DAT_EVENT> event = evd.try_dequeue();
        CHECK(event);
        return event.value_or(DAT_EVENT{});
    };
    wakes(software, [&] { post_software(software, 1); });
    const DAT_CR_HANDLE request = wakes(listener.requests, [&] {
                                      start_connect(client, listener.service);
                                  }).event_data.cr_arrival_event_data.cr_handle;
    wakes(server.connection, [&] { CHECK_OK(dat_cr_accept(request, server.handle, 0, nullptr)); });
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    client.receive({});
    server.receive({});
    wakes(server.receives, [&] { client.send({}); });
    wakes(server.requests, [&] { server.send({}); });
    wakes(far.async, [&] { CHECK_OK(dat_srq_set_lw(far.srq(8), 4)); });
}

DAPPLE_IA_TEST(a_trigger_is_taken_once_and_returns_while_events_remain) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd evd = software_evd_on(adapter, cno);
    post_software(evd, 1);
    post_software(evd, 2);
    CHECK_EQUAL(evd.handle, wait_on(cno));
    CHECK(take_trigger(cno) == DAT_HANDLE_NULL);
    evd.polling().next();
    CHECK_EQUAL(evd.handle, take_trigger(cno));
    evd.polling().next();
    CHECK(take_trigger(cno) == DAT_HANDLE_NULL);
}

DAPPLE_IA_TEST(a_trigger_is_withdrawn_when_its_evd_is_emptied) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd evd = software_evd_on(adapter, cno);
    post_software(evd, 1);
    evd.polling().next();
    CHECK(take_trigger(cno) == DAT_HANDLE_NULL);
}

// An event can be taken between its arrival and the trigger that its poster then raises. That needs
// both threads running at once, so each has a processor and neither yields.
DAPPLE_IA_TEST(no_trigger_outlasts_its_event) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd evd = software_evd_on(adapter, cno);
    std::atomic<int> to_post = 0;  // negative at the end
    const Thread poster([&] {
        keep_to_processor(1);
        for (int order = 0; order >= 0; order = to_post) {
            if (order == 0) continue;
            post_software(evd, 1);
            to_post = 0;
        }
    });
    keep_to_processor(0);
    bool stale = false;
    for (const Deadline enough(std::chrono::milliseconds(200)); !stale && !enough.passed();) {
        to_post = 1;
        while (!evd.try_dequeue()) continue;
        while (to_post != 0) continue;
        stale = take_trigger(cno) != DAT_HANDLE_NULL;
    }
    to_post = -1;
    CHECK(!stale);
}

// dtest -c waits before each dequeue, and then takes from the EVD that it wants.
DAPPLE_IA_TEST(a_trigger_returns_when_another_evd_is_dequeued_from) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd evds[] = {software_evd_on(adapter, cno), software_evd_on(adapter, cno)};
    for (const Evd evd : evds) post_software(evd, 1);
    const size_t named = wait_on(cno) == evds[0].handle ? 0 : 1;
    evds[1 - named].polling().next();
    CHECK_EQUAL(evds[named].handle, take_trigger(cno));
}

DAPPLE_IA_TEST(a_busy_evd_does_not_hide_the_others) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd busy = software_evd_on(adapter, cno);
    const Evd quiet = software_evd_on(adapter, cno);
    for (uintptr_t i = 0; i < 8; ++i) post_software(busy, i);
    post_software(quiet, 0);
    int turns = 0;
    while (wait_on(cno) == busy.handle) {
        CHECK_AT_MOST(2, ++turns);
        busy.polling().next();
    }
}

DAPPLE_IA_TEST(a_disabled_evd_triggers_only_once_enabled) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd evd = software_evd_on(adapter, cno);
    CHECK_OK(dat_evd_disable(evd.handle));
    post_software(evd, 1);
    post_software(evd, 2);
    CHECK_EQUAL(1, software_value(evd.next()));
    CHECK(take_trigger(cno) == DAT_HANDLE_NULL);
    CHECK_OK(dat_evd_enable(evd.handle));
    CHECK_EQUAL(evd.handle, take_trigger(cno));
}

DAPPLE_IA_TEST(a_waiter_on_the_evd_comes_before_its_cno) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd evd = software_evd_on(adapter, cno);
    EvdWaiter waiter(evd, 2);
    post_software(evd, 1);
    CHECK(take_trigger(cno) == DAT_HANDLE_NULL);
    post_software(evd, 2);
    CHECK_OK(waiter.call.result());
}

DAPPLE_IA_TEST(an_evd_takes_its_trigger_to_another_cno) {
    const Adapter adapter;
    const DAT_CNO_HANDLE first = make_cno(adapter);
    const DAT_CNO_HANDLE second = make_cno(adapter);
    const Evd evd = software_evd_on(adapter, first);
    post_software(evd, 1);
    CHECK_OK(dat_evd_modify_cno(evd.handle, second));
    CHECK(take_trigger(first) == DAT_HANDLE_NULL);
    CHECK_EQUAL(evd.handle, take_trigger(second));

    CHECK_OK(dat_cno_free(first));
    CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE), dat_cno_free(second));
    CHECK_OK(dat_evd_modify_cno(evd.handle, DAT_HANDLE_NULL));
    CHECK_OK(dat_cno_free(second));
    CHECK_EQUAL(1, software_value(evd.next()));
}

DAPPLE_IA_TEST(freeing_the_last_evd_releases_a_cno_waiter) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    const Evd first = software_evd_on(adapter, cno);
    const Evd last = software_evd_on(adapter, cno);
    CnoWaiter waiter(cno);
    CHECK_OK(dat_evd_free(first.handle));
    waiter.call.expect_still_blocked();
    CHECK_OK(dat_evd_free(last.handle));
    CHECK_OK(waiter.call.result());
    CHECK(waiter.evd == DAT_HANDLE_NULL);
    CHECK_OK(dat_cno_free(cno));
}

DAPPLE_IA_TEST(a_cno_is_not_freed_under_a_waiter_whom_a_signal_releases) {
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    CnoWaiter waiter(cno);
    CHECK_RETURNS(DAT_INVALID_STATE, dat_cno_free(cno));
    waiter.call.interrupt();
    CHECK_RETURNS(DAT_INTERRUPTED_CALL, waiter.call.result());
    CHECK_OK(dat_cno_free(cno));
}

DAPPLE_IA_TEST(the_descriptor_is_readable_while_a_trigger_stands) {
    const Adapter adapter;
    DAT_FD descriptor = -1;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_fd_create(adapter.ia, &descriptor, &cno));
    CHECK_EQUAL(DAT_PROXY_TYPE_FD, query_cno(cno).proxy_type);
    CHECK_EQUAL(descriptor, query_cno(cno).proxy.fd);
    CHECK_EQUAL(FD_CLOEXEC, fcntl(descriptor, F_GETFD));
    const Evd evd = software_evd_on(adapter, cno);
    CHECK(!is_readable(descriptor));
    post_software(evd, 1);
    post_software(evd, 2);
    CHECK(is_readable(descriptor));
    CHECK_EQUAL(evd.handle, take_trigger(cno));
    CHECK(!is_readable(descriptor));
    evd.polling().next();
    CHECK(is_readable(descriptor));
    evd.polling().next();
    CHECK(!is_readable(descriptor));

    CHECK_OK(dat_evd_free(evd.handle));
    CHECK_OK(dat_cno_free(cno));
    CHECK_EQUAL(-1, fcntl(descriptor, F_GETFD));
}

DAPPLE_IA_TEST(epoll_sees_each_message_with_no_dat_call_in_between) {
    Pair pair;
    DAT_FD descriptor = -1;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_fd_create(pair.b.ia, &descriptor, &cno));
    CHECK_OK(dat_evd_modify_cno(pair.server.receives.handle, cno));
    const int epoll = epoll_create1(0);
    epoll_event ready{.events = EPOLLIN | EPOLLET, .data = {}};
    CHECK_EQUAL(0, epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &ready));
    for (uint64_t id = 0; id < 100; ++id) {
        pair.server.receive({}, id);
        pair.client.send({}, id);
        do {
            CHECK_EQUAL(1, epoll_wait(epoll, &ready, 1, static_cast<int>(long_enough() / 1000)));
        } while (take_trigger(cno) == DAT_HANDLE_NULL);
        pair.server.receives.polling().expect_completion(id);
        pair.server.receives.expect_empty();
        pair.client.requests.expect_completion(id);
    }
    close(epoll);
}

DAPPLE_IA_TEST(an_agent_is_called_once_on_a_library_thread) {
    Agent agent;
    const Adapter adapter;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_create(adapter.ia, agent.proxy(), &cno));
    CHECK_EQUAL(DAT_PROXY_TYPE_AGENT, query_cno(cno).proxy_type);
    CHECK(query_cno(cno).proxy.agent.instance_data == &agent);
    const Evd evd = software_evd_on(adapter, cno);
    post_software(evd, 1);
    agent.await_calls(1);
    CHECK_EQUAL(evd.handle, agent.last_evd.load());
    CHECK(agent.last_thread != thread_id());
    CHECK_EQUAL(DAT_PROXY_TYPE_NONE, query_cno(cno).proxy_type);

    evd.next();
    post_software(evd, 2);
    settle();
    CHECK_EQUAL(1, agent.calls.load());
    // An agent that is set after the CNO was triggered is still called.
    CHECK_OK(dat_cno_modify_agent(cno, agent.proxy()));
    agent.await_calls(2);
}

DAPPLE_IA_TEST(an_agent_can_be_taken_away) {
    Agent agent;
    const Adapter adapter;
    const DAT_CNO_HANDLE cno = make_cno(adapter);
    CHECK_OK(dat_cno_modify_agent(cno, agent.proxy()));
    CHECK_OK(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
    const Evd evd = software_evd_on(adapter, cno);
    post_software(evd, 1);
    CHECK_EQUAL(evd.handle, wait_on(cno));
    settle();
    CHECK_EQUAL(0, agent.calls.load());
}

DAPPLE_IA_TEST(an_agent_may_make_dat_calls_and_set_itself_again) {
    constexpr uint64_t messages = 20;
    Agent agent;
    Pair pair;
    const DAT_CNO_HANDLE cno = make_cno(pair.b);
    agent.action = [&](DAT_EVD_HANDLE evd) {
        while (Evd{evd}.try_dequeue()) {
            CHECK_OK(dat_pz_free(make_pz(pair.b)));
            pair.server.receive({});
            pair.server.send({}, 0, DAT_COMPLETION_SUPPRESS_FLAG);
        }
        CHECK_OK(dat_cno_modify_agent(cno, agent.proxy()));
    };
    CHECK_OK(dat_cno_modify_agent(cno, agent.proxy()));
    CHECK_OK(dat_evd_modify_cno(pair.server.receives.handle, cno));
    pair.server.receive({});
    for (uint64_t id = 0; id < messages; ++id) {
        pair.client.receive({}, id);
        pair.client.perform({});
        pair.client.receives.expect_completion(id);
    }
    // The agent sets itself again after each message, so the CNO must outlive that last call.
    CHECK_OK(dat_evd_modify_cno(pair.server.receives.handle, DAT_HANDLE_NULL));
    sleep_until([&] { return query_cno(cno).proxy_type == DAT_PROXY_TYPE_AGENT; }, "the agent");
    CHECK_OK(dat_cno_free(cno));
}

DAPPLE_IA_TEST(abrupt_close_calls_the_agent_with_no_evd) {
    Agent agent;
    Adapter adapter;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_create(adapter.ia, agent.proxy(), &cno));
    software_evd_on(adapter, cno);
    CHECK_OK(dat_cno_create(adapter.ia, agent.proxy(), &cno));
    CHECK_OK(dat_cno_free(cno));
    CHECK_EQUAL(0, agent.calls.load());
    adapter.close();
    CHECK_EQUAL(1, agent.calls.load());
    CHECK(agent.last_evd == DAT_HANDLE_NULL);
}

}  // namespace dapple::test
