#include "provider/core/sys/reactor.hpp"

#include <sys/epoll.h>

#include <array>
#include <future>

#include "dat/common/status.hpp"
#include "provider/core/sys/thread.hpp"
#include "provider/core/sys/timerfd.hpp"

namespace dapple {
namespace {

constexpr uint64_t alarm_token = 0;
constexpr int generation_shift = 32;

}  // namespace

Reactor::Reactor()
    : epoll_(checked(Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); }),
                     "create an epoll set")),
      slots_(1),
      alarm_(open_timerfd()) {
    epoll_event interest{.events = EPOLLIN, .data = {.u64 = alarm_token}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, alarm_.get(), &interest) != 0) {
        fail_errno("watch a timer");
    }
}

Reactor::~Reactor() { stop(); }

void Reactor::start(const std::function<void()>& prologue, std::function<void()> epilogue) {
    std::promise<void> started;
    const std::future<void> ready = started.get_future();
    const auto shared = std::make_shared<std::promise<void>>(std::move(started));
    thread_ = start_thread("dapple", [this, &prologue, shared, epilogue = std::move(epilogue)] {
        prologue();
        shared->set_value();
        run();
        epilogue();
    });
    ready.wait();
}

void Reactor::stop() noexcept {
    if (!thread_.joinable()) return;
    {
        const std::lock_guard guard(schedule_lock_);
        stopping_ = true;
        set_alarm(Clock::now());
    }
    thread_.join();
}

void Reactor::lock() noexcept {
    RankCheck(LockRank::control).before_waiting();
    if (control_.try_lock()) return;
    control_waiters_.fetch_add(1, std::memory_order_relaxed);
    control_.lock();
    control_waiters_.fetch_sub(1, std::memory_order_relaxed);
}

void Reactor::run() noexcept {
    constexpr int courtesy_rounds = 96;
    std::array<epoll_event, 64> ready{};
    for (;;) {
        const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), -1);
        // A mutex is not fair: under constant traffic this thread would win it every time.
        Backoff backoff;
        for (int round = 0; round < courtesy_rounds; ++round) {
            if (control_waiters_.load(std::memory_order_relaxed) == 0) break;
            backoff.pause();
        }
        const std::lock_guard guard(control_);
        for (int i = 0; i < count; ++i) {
            guarded("progress thread", [&] { dispatch(ready[i].data.u64, ready[i].events); });
        }
        const std::lock_guard schedule_guard(schedule_lock_);
        if (stopping_) return;
    }
}

void Reactor::dispatch(uint64_t token, uint32_t events) {
    if (token == alarm_token) return fire_timers();
    const Slot& slot = slots_[static_cast<uint32_t>(token)];
    if (slot.generation == token >> generation_shift) slot.watch->handler_(events);
}

void Reactor::fire_timers() {
    // A timer that restarts itself waits for the next round, behind the descriptors.
    const Clock::time_point now = Clock::now();
    for (;;) {
        Timer* due = nullptr;
        {
            const std::lock_guard guard(schedule_lock_);
            const auto first = schedule_.begin();
            if (first == schedule_.end()) return set_alarm(Clock::time_point::max());
            if (first->first > now) return set_alarm(first->first);
            due = first->second;
            due->idle_node_ = schedule_.extract(first);
        }
        due->handler_();
    }
}

void Reactor::set_alarm(Clock::time_point when) noexcept {
    alarm_time_ = when;
    set_timerfd(alarm_, when);
}

Watch::Watch(Reactor& reactor, Handler handler) : reactor_(reactor), handler_(std::move(handler)) {
    if (reactor.first_free_ == 0) {
        reactor.slots_.emplace_back();
        reactor.first_free_ = static_cast<uint32_t>(reactor.slots_.size() - 1);
    }
    const uint32_t index = reactor.first_free_;
    Reactor::Slot& slot = reactor.slots_[index];
    reactor.first_free_ = slot.next_free;
    slot.watch = this;
    token_ = uint64_t{slot.generation} << generation_shift | index;
}

Watch::~Watch() {
    clear();
    const auto index = static_cast<uint32_t>(token_);
    Reactor::Slot& slot = reactor_.slots_[index];
    ++slot.generation;
    slot.next_free = std::exchange(reactor_.first_free_, index);
}

bool Watch::set(int descriptor, uint32_t epoll_events) noexcept {
    if (descriptor == descriptor_ && epoll_events == events_) return true;
    if (descriptor != descriptor_ || epoll_events == 0) clear();
    if (epoll_events == 0) return true;
    epoll_event interest{.events = epoll_events, .data = {.u64 = token_}};
    const int operation = descriptor_ < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    if (epoll_ctl(reactor_.epoll_.get(), operation, descriptor, &interest) != 0) return false;
    descriptor_ = descriptor;
    events_ = epoll_events;
    return true;
}

void Watch::clear() noexcept {
    if (descriptor_ < 0) return;
    epoll_ctl(reactor_.epoll_.get(), EPOLL_CTL_DEL, std::exchange(descriptor_, -1), nullptr);
    events_ = 0;
}

Timer::Timer(Reactor& reactor, std::function<void()> handler)
    : reactor_(reactor), handler_(std::move(handler)) {
    Reactor::Schedule no_fork;
    idle_node_ = no_fork.extract(no_fork.emplace(Clock::time_point(), this));
}

void Timer::start(Clock::duration delay) noexcept {
    const Clock::time_point when = Clock::now() + delay;
    const std::lock_guard guard(reactor_.schedule_lock_);
    if (idle_node_.empty()) idle_node_ = reactor_.schedule_.extract(position_);
    idle_node_.key() = when;
    position_ = reactor_.schedule_.insert(std::exchange(idle_node_, {}));
    if (when < reactor_.alarm_time_) reactor_.set_alarm(when);
}

void Timer::cancel() noexcept {
    const std::lock_guard guard(reactor_.schedule_lock_);
    if (!idle_node_.empty()) return;
    idle_node_ = reactor_.schedule_.extract(position_);
    // An idle process is not woken for a timer that no longer exists.
    if (reactor_.schedule_.empty() && !reactor_.stopping_) {
        reactor_.set_alarm(Clock::time_point::max());
    }
}

}  // namespace dapple
