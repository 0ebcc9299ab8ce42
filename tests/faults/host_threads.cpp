// The program's own threads: those that are cancelled, and those with small stacks.
#include <pthread.h>
#include <unistd.h>

#include "dat/common/sanitizers.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Runs `body` on a thread of its own, and returns whether that thread was cancelled.
bool run_thread(std::function<void()> body, const pthread_attr_t* attributes = nullptr) {
    const auto start = [](void* function) -> void* {
        (*static_cast<std::function<void()>*>(function))();
        return nullptr;
    };
    pthread_t thread{};
    CHECK_EQUAL(0, pthread_create(&thread, attributes, start, &body));
    void* result = nullptr;
    CHECK_EQUAL(0, pthread_join(thread, &result));
    return result == PTHREAD_CANCELED;
}

// The cancel stays pending throughout `body`, which must run to its end.
void run_with_cancel_pending(const std::function<void()>& body) {
    bool finished = false;
    CHECK(run_thread([&] {
        pthread_cancel(pthread_self());
        body();
        finished = true;
        pthread_testcancel();
    }));
    CHECK(finished);
}

// Sends and receives with bare DAT calls, which unlike the fixtures have no cancellation point and
// take little stack.
struct Traffic {
    static constexpr size_t large = 100'000;

    void transfer(size_t size, bool waiting) {
        std::array<DAT_LMR_TRIPLET, 3> from{source.local(), source.local(), source.local()};
        from[0].segment_length = 0;
        from[1].segment_length = from[2].segment_length = size / 2;
        DAT_LMR_TRIPLET into = target.local();
        note(dat_ep_post_recv(pair.server.handle, 1, &into, {}, DAT_COMPLETION_DEFAULT_FLAG));
        note(dat_ep_post_send(pair.client.handle, 3, from.data(), {}, DAT_COMPLETION_DEFAULT_FLAG));
        for (const Evd* evd : {&pair.server.receives, &pair.client.requests}) {
            DAT_COUNT more = 0;
            if (waiting) note(dat_evd_wait(evd->handle, DAT_TIMEOUT_INFINITE, 1, &event, &more));
            while (!waiting && dat_evd_dequeue(evd->handle, &event) != DAT_SUCCESS) sched_yield();
            completed += event.event_data.dto_completion_event_data.transfered_length == size;
        }
    }
    void run(bool waiting) {
        for (int round = 0; round < count; ++round) transfer(round % 2 == 0 ? 8 : large, waiting);
    }
    void check() {
        CHECK_OK(failure);
        CHECK_EQUAL(2 * count, std::exchange(completed, 0));
    }
    void note(DAT_RETURN code) { failure = code != DAT_SUCCESS ? code : failure; }

    static constexpr int count = 50;
    Pair pair;
    Buffer source = pair.a.buffer(large);
    Buffer target = pair.b.buffer(large);
    DAT_EVENT event{};
    DAT_RETURN failure = DAT_SUCCESS;
    int completed = 0;
};

DAPPLE_IA_TEST(a_pending_cancel_outlasts_posts_and_dequeues_that_log) {
    set_setting("DAPL_DBG_TYPE", "0xffff");
    const Capture errors(STDERR_FILENO);
    Traffic traffic;
    run_with_cancel_pending([&] { traffic.run(false); });
    traffic.check();
    CHECK_CONTAINS(errors.text(), "opcode=send");
}

DAPPLE_IA_TEST(a_pending_cancel_outlasts_opening_and_closing) {
    set_setting("DAPL_DBG_TYPE", "0xffff");
    const Capture errors(STDERR_FILENO);
    std::array<DAT_RETURN, 4> codes{};
    run_with_cancel_pending([&] {
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
        DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
        codes[0] = dat_ia_open("no-such-name", 8, &async, &ia);
        codes[1] = dat_ia_open(ia_name().c_str(), 8, &async, &ia);
        codes[2] = dat_pz_create(ia, &pz);
        codes[3] = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
    });
    CHECK(DAT_GET_TYPE(codes[0]) == DAT_PROVIDER_NOT_FOUND);
    for (size_t call = 1; call < codes.size(); ++call) CHECK_OK(codes.at(call));
}

DAPPLE_IA_TEST(a_cancelled_wait_leaves_its_evd_and_cno_usable) {
#if DAPPLE_TSAN
    skip("ThreadSanitizer sees no lock taken by a thread that was cancelled in ppoll");
#endif
    Traffic traffic;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_create(traffic.pair.b.ia, DAT_OS_WAIT_PROXY_AGENT{}, &cno));
    CHECK(run_thread([&] {
        DAT_COUNT more = 0;
        pthread_cancel(pthread_self());
        dat_evd_wait(traffic.pair.server.receives.handle, DAT_TIMEOUT_INFINITE, 1, &traffic.event,
                     &more);
    }));
    CHECK(run_thread([&] {
        DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
        pthread_cancel(pthread_self());
        dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &evd);
    }));
    traffic.run(true);
    traffic.check();
    CHECK_OK(dat_cno_free(cno));
}

// A sanitizer enlarges every stack, so there this shows only that the calls work.
DAPPLE_IA_TEST(a_stack_of_16_kib_does_for_posts_dequeues_and_waits) {
    if (DAPPLE_SANITIZED) skip("a sanitizer enlarges every frame");
    set_setting("DAPL_DBG_TYPE", "0xffff");
    const Capture errors(STDERR_FILENO);
    Traffic traffic;
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK_EQUAL(0,
                pthread_attr_setstacksize(&small, std::max<size_t>(16 * kib, PTHREAD_STACK_MIN)));
    // A large frame must not jump over the guard.
    CHECK_EQUAL(0, pthread_attr_setguardsize(&small, 128 * kib));
    for (const bool waiting : {false, true}) {
        run_thread([&] { traffic.run(waiting); }, &small);
        traffic.check();
    }
    pthread_attr_destroy(&small);
}

}  // namespace
}  // namespace dapple::test
