#include "provider/soft/progress/threads.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "dat/common/status.hpp"
#include "provider/core/sys/sleeper.hpp"

namespace dapple::soft {
namespace {

constexpr uint64_t wake_token = 0;
constexpr int generation_shift = 32;

// A server that stays in one task for this long counts as blocked.
constexpr auto longest_turn = std::chrono::milliseconds(5);
// All but one of these can be blocked at once without holding up other connections.
constexpr size_t max_threads = 16;
// One serves, and one is there to stand by.
constexpr size_t free_threads = 2;

}  // namespace

// ---- Tasks

Task::Task(ProgressThreads& threads, Kind kind, Handler handler)
    : threads_(threads), kind_(kind), handler_(std::move(handler)) {
    threads.start();
    const std::lock_guard guard(threads.lock_);
    if (threads.first_free_ == 0) {
        threads.slots_.emplace_back();
        threads.first_free_ = static_cast<uint32_t>(threads.slots_.size() - 1);
    }
    const uint32_t index = threads.first_free_;
    ProgressThreads::Slot& slot = threads.slots_[index];
    threads.first_free_ = slot.next_free;
    slot.task = this;
    token_ = uint64_t{slot.generation} << generation_shift | index;
}

Task::~Task() {
    std::unique_lock guard(threads_.lock_);
    for (Backoff backoff; state_ == State::running || state_ == State::running_and_due;) {
        guard.unlock();
        backoff.pause();
        guard.lock();
    }
    if (state_ == State::queued) threads_.queues_[queue_].remove(*this);
    unwatch();
    const auto index = static_cast<uint32_t>(token_);
    ProgressThreads::Slot& slot = threads_.slots_[index];
    ++slot.generation;
    slot.next_free = std::exchange(threads_.first_free_, index);
}

void Task::submit(uint32_t events) noexcept {
    std::unique_lock guard(threads_.lock_);
    threads_.make_ready(*this, events, ProgressThreads::fresh);
    const bool wakes = threads_.needs_another_thread();
    guard.unlock();
    if (wakes) threads_.wake_one();
}

bool Task::watch(int descriptor, uint32_t epoll_events) noexcept {
    if (descriptor == descriptor_ && epoll_events == watched_events_) return true;
    if (descriptor != descriptor_ || epoll_events == 0) unwatch();
    if (epoll_events == 0) return true;
    epoll_event interest{.events = epoll_events | EPOLLET, .data = {.u64 = token_}};
    const int operation = descriptor_ < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    if (epoll_ctl(threads_.epoll_.get(), operation, descriptor, &interest) != 0) return false;
    descriptor_ = descriptor;
    watched_events_ = epoll_events;
    return true;
}

void Task::unwatch() noexcept {
    if (descriptor_ < 0) return;
    epoll_ctl(threads_.epoll_.get(), EPOLL_CTL_DEL, std::exchange(descriptor_, -1), nullptr);
    watched_events_ = 0;
}

// ---- Threads

void ProgressThreads::start() {
    if (!epoll_) {
        Descriptor epoll = checked(Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); }),
                                   "create an epoll set");
        wake_ = checked(open_eventfd(), "create an eventfd");
        // Each write to the eventfd is an edge, so it is never read.
        epoll_event interest{.events = EPOLLIN | EPOLLET, .data = {.u64 = wake_token}};
        if (epoll_ctl(epoll.get(), EPOLL_CTL_ADD, wake_.get(), &interest) != 0) {
            fail_errno("watch an eventfd");
        }
        epoll_ = std::move(epoll);
    }
    const std::lock_guard guard(lock_);
    threads_.reserve(max_threads);
    while (threads_.size() < free_threads) add_thread();
}

void ProgressThreads::add_thread() {
    threads_.push_back(start_thread("dapple-progress", [this] {
        policy_.apply();
        Backoff::never_yield();
        run();
    }));
}

// The thread is detached because the program may exit before another could join it, which
// ThreadSanitizer reports as a leak. Once it releases lock_ it must not touch this object, which
// may be gone. Its code stays, as the library is never unloaded.
void ProgressThreads::retire_this_thread() noexcept {
    const auto self = std::ranges::find_if(threads_, &Thread::is_current);
    self->detach();
    threads_.erase(self);
}

ProgressThreads::~ProgressThreads() {
    {
        const std::lock_guard guard(lock_);
        stopping_ = true;
    }
    stopping_changed_.notify_all();
    wake_one();
    for (Thread& thread : threads_) thread.join();
}

void ProgressThreads::run() noexcept {
    Guard guard(lock_);
    while (!stopping_) {
        if (threads_.size() - in_tasks_ > free_threads && !has_ready_tasks()) {
            return retire_this_thread();
        }
        if (server_ != std::thread::id()) {
            stand_by(guard);
        } else if (has_ready_tasks()) {
            serve(guard);
        } else {
            fetch_events(guard, -1);
        }
    }
    wake_one();
}

void ProgressThreads::serve(Guard& guard) noexcept {
    const std::thread::id self = server_ = std::this_thread::get_id();
    while (server_ == self && has_ready_tasks()) {
        Task& task = next_task();
        const uint32_t events = std::exchange(task.events_, 0);
        server_may_block_ = task.kind_ == Task::Kind::may_block;
        const bool wakes_standby = needs_another_thread();
        ++in_tasks_;
        guard.unlock();
        if (wakes_standby) wake_one();
        const bool again = task.handler_(events);
        guard.lock();
        --in_tasks_;
        if (std::exchange(task.state_, Task::State::idle) == Task::State::running_and_due ||
            again) {
            make_ready(task, again ? Task::more : 0, continuing);
        }
        // New events must get their turn beside a task that keeps running.
        if (!queues_[continuing].empty()) fetch_events(guard, 0);
    }
    if (server_ == self) server_ = {};
}

// While a standby waits here it is out of the epoll set, so a busy server's events do not wake it.
void ProgressThreads::stand_by(Guard& guard) noexcept {
    const uint64_t turn = turns_;
    ++standing_by_;
    const bool stopped = stopping_changed_.wait_for(guard, longest_turn, [&] { return stopping_; });
    --standing_by_;
    if (stopped || turns_ != turn || server_ == std::thread::id()) return;
    server_ = {};
    if (threads_.size() - in_tasks_ < free_threads && threads_.size() < max_threads) {
        guarded("progress thread", [&] { add_thread(); });
    }
}

void ProgressThreads::fetch_events(Guard& guard, int timeout) noexcept {
    std::array<epoll_event, 64> ready;
    guard.unlock();
    const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), timeout);
    guard.lock();
    for (const epoll_event& event : std::span(ready).first(std::max(count, 0))) {
        const uint64_t token = event.data.u64;
        const Slot& slot = slots_[static_cast<uint32_t>(token)];
        if (token != wake_token && slot.generation == token >> generation_shift) {
            make_ready(*slot.task, event.events, fresh);
        }
    }
}

void ProgressThreads::make_ready(Task& task, uint32_t events, Queue queue) noexcept {
    task.events_ |= events;
    if (task.state_ == Task::State::running) task.state_ = Task::State::running_and_due;
    if (task.state_ != Task::State::idle) return;
    task.state_ = Task::State::queued;
    queues_[task.queue_ = queue].push_back(task);
}

// The two queues alternate, so that neither can starve the other.
Task& ProgressThreads::next_task() noexcept {
    const size_t preferred = ++turns_ % 2;
    IntrusiveList<Task>& queue = queues_[queues_[preferred].empty() ? 1 - preferred : preferred];
    Task& task = queue.front();
    queue.remove(task);
    task.state_ = Task::State::running;
    return task;
}

// A ready task needs a server, or else a standby in case the server blocks.
bool ProgressThreads::needs_another_thread() const noexcept {
    return has_ready_tasks() &&
           (server_ == std::thread::id() || (server_may_block_ && standing_by_ == 0));
}

void ProgressThreads::wake_one() const noexcept { Sleeper::wake(wake_.get()); }

}  // namespace dapple::soft
