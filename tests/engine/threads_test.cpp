// The software transport's progress threads.
#include "provider/soft/progress/threads.hpp"

#include <pthread.h>
#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

#include "provider/core/sys/sleeper.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

using soft::Task;

constexpr Task::Kind may_block = Task::Kind::may_block;

struct Threads {
    ThreadPolicy policy;
    soft::ProgressThreads threads{policy};
};

// Lets the tasks that wait for a flag go on. Its destructor does so too, so that those tasks can be
// destroyed after a failure.
class Release : NonCopyable {
public:
    explicit Release(std::atomic<bool>& flag) : flag_(flag) {}
    ~Release() { now(); }

    void now() const {
        flag_ = true;
        flag_.notify_all();
    }

private:
    std::atomic<bool>& flag_;
};

// Counts the threads that have run a Blocked task and then ended.
struct ThreadEnd : NonCopyable {
    ~ThreadEnd() {
        pthread_attr_t attributes;
        int state = PTHREAD_CREATE_JOINABLE;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getdetachstate(&attributes, &state);
            pthread_attr_destroy(&attributes);
        }
        if (state == PTHREAD_CREATE_JOINABLE) ++joinable;
        ++all;
    }

    static inline std::atomic<int> all = 0;
    static inline std::atomic<int> joinable = 0;
};

// A task that stays in its handler until it is released, as one in a slow page fault does.
struct Blocked {
    explicit Blocked(soft::ProgressThreads& threads)
        : task(threads, may_block, [this](uint32_t its_events) {
              thread_local const ThreadEnd counted;
              events = its_events;
              ++runs;
              released.wait(false);
              return false;
          }) {
        task.submit();
        sleep_until([&] { return runs != 0; }, "the task to begin");
    }

    std::atomic<int> runs = 0;
    std::atomic<uint32_t> events = 0;
    std::atomic<bool> released = false;
    Task task;
    Release release{released};
};

DAPPLE_TEST(blocked_tasks_do_not_hold_up_others) {
    Threads pool;
    std::atomic<int> runs = 0;
    Task healthy(pool.threads, may_block, [&](uint32_t) {
        ++runs;
        return false;
    });
    const Descriptor event = open_eventfd();
    CHECK(healthy.watch(event.get(), EPOLLIN));

    std::deque<Blocked> blocked;
    for (int round = 1; round <= 6; ++round) {
        blocked.emplace_back(pool.threads);
        if (round % 2 == 0) {
            healthy.submit();
        } else {
            Sleeper::wake(event.get());
        }
        sleep_until([&] { return runs == round; }, "the healthy task");
    }
    healthy.unwatch();
}

// ThreadSanitizer reports a leak if the program exits while an ended thread is still to be joined.
DAPPLE_TEST(spare_threads_end_and_need_no_join) {
    ThreadEnd::all = ThreadEnd::joinable = 0;
    Threads pool;
    std::deque<Blocked> blocked;
    while (blocked.size() < 6) blocked.emplace_back(pool.threads);
    blocked.clear();
    sleep_until([] { return ThreadEnd::all >= 4; }, "all but two threads to end");
    CHECK_EQUAL(0, ThreadEnd::joinable.load());
}

DAPPLE_TEST(a_task_submitted_while_it_runs_waits_for_that_run_and_gets_all_its_events) {
    Threads pool;
    Blocked first(pool.threads);
    first.task.submit(Task::nudged);
    first.task.submit(Task::overdue);
    // Once this has begun, another thread has been through the ready tasks.
    const Blocked second(pool.threads);
    CHECK_EQUAL(1, first.runs.load());

    first.release.now();
    sleep_until([&] { return first.runs == 2; }, "the second run");
    CHECK_EQUAL(Task::nudged | Task::overdue, first.events.load());
}

// A connection leaves a lone nudge to its consumer, and must not take other work for one.
DAPPLE_TEST(a_plain_submission_does_not_vanish_into_a_nudge) {
    Threads pool;
    Blocked blocked(pool.threads);
    blocked.task.submit();
    blocked.task.submit(Task::nudged);
    blocked.release.now();
    sleep_until([&] { return blocked.runs == 2; }, "the second run");
    CHECK_EQUAL(Task::due | Task::nudged, blocked.events.load());
}

DAPPLE_TEST(no_submission_is_lost_and_no_task_runs_twice_at_once) {
    Threads pool;
    std::atomic<int> overlaps = 0;
    std::atomic<int> inside = 0;
    std::atomic<int> submitted = 0;
    std::atomic<int> seen = 0;
    int runs = 0;
    Task task(pool.threads, may_block, [&](uint32_t) {
        if (++inside != 1) ++overlaps;
        seen = submitted.load();
        // A long run makes another thread the server.
        if (++runs % 200 == 0) settle();
        --inside;
        return runs % 7 == 0;
    });
    for (int round = 0; round < 1000; ++round) {
        for (int burst = 0; burst <= round % 3; ++burst) {
            ++submitted;
            task.submit();
        }
        spin_until([&] { return seen == submitted; }, "a run after the last submission");
    }
    CHECK_EQUAL(0, overlaps.load());
}

// Once the fresh task is ready, each stream blocks in its next turn. There are far more streams
// than threads, so a fresh task that was queued behind them would never run.
DAPPLE_TEST(a_fresh_task_does_not_wait_a_turn_for_each_continuing_one) {
    constexpr int streams = 200;
    Threads pool;
    std::atomic<int> continuing = 0;
    std::atomic<bool> submitted = false;
    std::atomic<bool> served = false;
    std::atomic<bool> released = false;
    Task fresh(pool.threads, may_block, [&](uint32_t) {
        served = true;
        return false;
    });
    std::deque<Task> tasks;
    for (int i = 0; i < streams; ++i) {
        tasks.emplace_back(pool.threads, may_block, [&, runs = 0](uint32_t) mutable {
            if (submitted) {
                released.wait(false);
                return false;
            }
            if (++runs == 2 && ++continuing == streams) {
                fresh.submit();
                submitted = true;
            }
            return true;
        });
        tasks.back().submit();
    }
    const Release release(released);
    sleep_until([&] { return served.load(); }, "the fresh task");
}

DAPPLE_TEST(fresh_tasks_do_not_starve_a_continuing_one) {
    Threads pool;
    std::atomic<bool> stop = false;
    std::atomic<int> runs = 0;
    // Each of these two makes the other ready, so a fresh task is always waiting.
    std::array<std::optional<Task>, 2> pair;
    std::mutex stopping;
    for (size_t i = 0; i < pair.size(); ++i) {
        pair[i].emplace(pool.threads, may_block, [&, i](uint32_t) {
            const std::lock_guard guard(stopping);
            if (!stop) pair[1 - i]->submit();
            return false;
        });
    }
    Task continuing(pool.threads, may_block, [&](uint32_t) { return ++runs < 1000; });
    pair[0]->submit();
    continuing.submit();
    sleep_until([&] { return runs == 1000; }, "the continuing task");
    {
        const std::lock_guard guard(stopping);
        stop = true;
    }
    for (std::optional<Task>& task : pair) task.reset();
}

DAPPLE_TEST(destroying_a_task_waits_for_its_run) {
    Threads pool;
    std::atomic<bool> begun = false;
    std::atomic<bool> ended = false;
    std::optional<Task> task(std::in_place, pool.threads, may_block, [&](uint32_t) {
        begun = true;
        settle();
        ended = true;
        return false;
    });
    task->submit();
    spin_until([&] { return begun.load(); }, "the task to begin");
    task.reset();
    CHECK(ended);
}

}  // namespace
}  // namespace dapple::test
