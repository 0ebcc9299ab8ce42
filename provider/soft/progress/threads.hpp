// The threads that move an IA's data when its consumer does not. They never take the control lock.
//
// One thread at a time is the server, and runs the ready tasks in turn. Another stands by. If the
// server stays in one task for long, as in a slow page fault, the standby becomes the server, so
// that only that task's connection waits. An idle IA wakes neither.
#pragma once

#include <condition_variable>
#include <thread>
#include <vector>

#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mutex.hpp"
#include "provider/core/sys/spin_lock.hpp"
#include "provider/core/sys/thread.hpp"
#include "provider/soft/intrusive_list.hpp"

namespace dapple::soft {

class ProgressThreads;

// Work that a progress thread runs when a descriptor becomes ready or someone submits it. No two
// threads run it at once. It is created and destroyed under the control lock, and its other methods
// may be called from any thread and never allocate.
class Task : public ListNode, NonCopyable {
public:
    // Takes the events since its last run. Returns true if there is `more`, which it is given after
    // the other ready tasks have run.
    using Handler = std::function<bool(uint32_t events)>;

    // These events are for submit(). Those below them are epoll's.
    static constexpr uint32_t nudged = 1 << 16;              // by the connection's peer
    static constexpr uint32_t overdue = 1 << 17;             // says the watchdog
    static constexpr uint32_t stale_reservations = 1 << 18;  // says the watchdog
    static constexpr uint32_t more = 1 << 19;                // there is data to send or to take
    static constexpr uint32_t checks_ended = 1 << 20;        // a waiter could not take the lock
    static constexpr uint32_t due = 1 << 21;                 // for any other reason

    // Only a task that touches a consumer's memory or takes an endpoint's lock can block.
    enum class Kind : uint8_t { brief, may_block };

    // Throws Failure.
    Task(ProgressThreads& threads, Kind kind, Handler handler);
    // Waits for a run that has begun.
    ~Task();

    void submit(uint32_t events = due) noexcept;

    // The task's owner serialises these two. The watch is edge-triggered. No events is the same as
    // unwatch(). Returns false, with errno set, if the kernel refuses.
    [[nodiscard]] bool watch(int descriptor, uint32_t epoll_events) noexcept;
    // Call this before closing the descriptor.
    void unwatch() noexcept;

private:
    friend class ProgressThreads;
    enum class State : uint8_t { idle, queued, running, running_and_due };

    ProgressThreads& threads_;
    const Kind kind_;
    const Handler handler_;
    uint64_t token_ = 0;
    int descriptor_ = -1;
    uint32_t watched_events_ = 0;

    // Under the threads' lock.
    uint32_t events_ = 0;
    State state_ = State::idle;
    uint8_t queue_ = 0;
};

class ProgressThreads : NonCopyable {
public:
    // The threads start with the first Task, so an IA that is opened only to be queried has none.
    explicit ProgressThreads(const ThreadPolicy& policy) : policy_(policy), slots_(1) {}
    // Every Task must have been destroyed.
    ~ProgressThreads();

private:
    friend class Task;
    using Guard = std::unique_lock<Mutex>;

    // An event that was fetched for a destroyed Task carries a generation that has passed.
    struct Slot {
        Task* task = nullptr;
        uint32_t generation = 0;
        uint32_t next_free = 0;
    };
    // Tasks that have used up a turn wait apart, so that they do not delay short ones by a turn
    // each.
    enum Queue : uint8_t { fresh, continuing };

    void start();
    void add_thread();
    void retire_this_thread() noexcept;
    void run() noexcept;

    // These need lock_. Those that take its guard release it for a time.
    bool has_ready_tasks() const noexcept {
        return !queues_[fresh].empty() || !queues_[continuing].empty();
    }
    void serve(Guard& guard) noexcept;
    void stand_by(Guard& guard) noexcept;
    void fetch_events(Guard& guard, int timeout) noexcept;
    void make_ready(Task& task, uint32_t events, Queue queue) noexcept;
    Task& next_task() noexcept;
    bool needs_another_thread() const noexcept;
    void wake_one() const noexcept;

    const ThreadPolicy& policy_;
    Descriptor epoll_;
    Descriptor wake_;

    Mutex lock_{LockRank::task_queue};
    std::condition_variable_any stopping_changed_;
    std::vector<Slot> slots_;  // slot 0 is wake_'s, and ends the free list
    uint32_t first_free_ = 0;
    std::array<IntrusiveList<Task>, 2> queues_;
    std::thread::id server_;
    bool server_may_block_ = false;
    uint64_t turns_ = 0;
    uint32_t in_tasks_ = 0;
    uint32_t standing_by_ = 0;
    bool stopping_ = false;
    std::vector<Thread> threads_;
};

}  // namespace dapple::soft
