#include "provider/core/cno.hpp"

#include <sched.h>

#include <optional>

#include "provider/core/calls/entry.hpp"
#include "provider/core/sys/thread.hpp"

namespace dapple {
namespace {

void call_agent(DAT_OS_WAIT_PROXY_AGENT agent, DAT_EVD_HANDLE evd) noexcept {
    const tsan::Scope<tsan::acquire, tsan::release> ordered;
    const tsan::Shown shown;
    agent.proxy_agent_func(agent.instance_data, evd);
}

}  // namespace

// A thread in wait(). The constructor adds it to waiters_ and the destructor removes it, both under
// the CNO's lock.
struct Cno::Waiter : dapple::NonCopyable {
    Waiter(Cno& owner, std::unique_lock<Mutex>& held) noexcept
        : cno(owner), guard(held), next(owner.waiters_) {
        cno.waiters_ = this;
    }
    ~Waiter() {
        if (!guard) guard.lock();  // cancelled in its sleep
        if (sleeper) --cno.sleepers_;
        Waiter** link = &cno.waiters_;
        while (*link != this) link = &(*link)->next;
        *link = next;
    }

    Sleeper::Outcome sleep(Clock::time_point deadline) {
        if (!sleeper) {
            sleeper.emplace(cno.ia().wake_pool());
            ++cno.sleepers_;
        }
        guard.unlock();
        std::array<pollfd, 1> own{};
        const Sleeper::Outcome how = sleeper->sleep(own, deadline);
        guard.lock();
        return how;
    }

    Cno& cno;
    std::unique_lock<Mutex>& guard;
    std::optional<Sleeper> sleeper;
    Waiter* next;
};

Cno::Cno(Ia& owner, DAT_OS_WAIT_PROXY_AGENT agent, Descriptor signal)
    : Object(owner, handle_type), signal_(std::move(signal)) {
    polled_.reserve(max_polled);
    set_agent(agent);
}

DAT_RETURN Cno::wait(DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd) {
    evd = nullptr;
    const Clock::time_point deadline = deadline_after(timeout);
    std::unique_lock guard(lock_);
    Waiter waiter(*this, guard);
    const Clock::time_point spin_end = Clock::now() + ia().settings().wait_spin;
    size_t polls_due = polled_.size();  // a wait of no length still polls each EVD once
    const uint64_t times_emptied = times_emptied_;
    for (auto how = Sleeper::Outcome::woken; !shut_down_ && times_emptied == times_emptied_;) {
        if (!members(TriggerState::triggered).empty()) {
            Evd& first = *members(TriggerState::triggered).front();
            move(first, TriggerState::reported);
            evd = first.handle();
            break;
        }
        // The standard and uDAPL 2.1.10 both return QUEUE_EMPTY here, not TIMEOUT_EXPIRED.
        if (how == Sleeper::Outcome::expired) return bare(DAT_QUEUE_EMPTY);
        if (how == Sleeper::Outcome::interrupted) return error(DAT_INTERRUPTED_CALL);
        if (polled_.empty()) {
            how = waiter.sleep(deadline);
            continue;
        }
        const Clock::time_point now = Clock::now();
        poll_next(guard, now < spin_end || now >= deadline ? Poll::again : Poll::last);
        polls_due -= std::min<size_t>(polls_due, 1);
        if (now >= deadline && polls_due == 0) how = Sleeper::Outcome::expired;
    }
    return DAT_SUCCESS;
}

bool Cno::start_polling(Evd& evd) noexcept {
    const std::lock_guard guard(lock_);
    const bool waits_elsewhere = signal_ || agent_thread_.joinable();
    if (waits_elsewhere || sleepers_ != 0 || polled_.size() == max_polled) return false;
    polled_.push_back(&evd);
    return true;
}

// The EVD's lock ranks above the CNO's, so it is only tried. Holding it keeps the EVD attached.
void Cno::poll_next(std::unique_lock<Mutex>& guard, Poll poll) noexcept {
    Evd& evd = *polled_[++next_polled_ % polled_.size()];
    const bool locked = evd.lock().try_lock();
    if (locked && poll == Poll::last) std::erase(polled_, &evd);
    guard.unlock();
    bool yield = !locked;
    if (locked) {
        yield = evd.poll_for_cno(poll == Poll::last);
        evd.lock().unlock();
    }
    if (yield) sched_yield();
    guard.lock();
}

void Cno::stop_polling(std::unique_lock<Mutex>& guard) noexcept {
    while (!polled_.empty()) poll_next(guard, Poll::last);
}

void Cno::move(Evd& evd, TriggerState state) noexcept {
    Member& member = attached_.find(&evd)->second;
    const TriggerState before = std::exchange(member.state, state);
    if (before == state) return;
    members(state).splice(members(state).end(), members(before), member.position);
    if (state == TriggerState::triggered) {
        wake_waiters();
        Sleeper::wake(signal_.get());
        if (agent_.proxy_agent_func != nullptr) agent_due_.notify_one();
    } else if (before == TriggerState::triggered && members(before).empty() && signal_) {
        clear_eventfd(signal_.get());
    }
}

void Cno::wake_waiters() noexcept {
    for (const Waiter* waiter = waiters_; waiter != nullptr; waiter = waiter->next) {
        if (waiter->sleeper) Sleeper::wake(waiter->sleeper->wake_fd());
    }
}

void Cno::trigger(Evd& evd) noexcept {
    const std::lock_guard guard(lock_);
    // A consumer may have taken the event already. One that is taking it calls update() later.
    if (evd.has_events()) move(evd, TriggerState::triggered);
}

void Cno::update(Evd& evd, bool may_trigger, bool has_events) noexcept {
    const std::lock_guard guard(lock_);
    // An event that is pushed after this check calls trigger() once the lock is released.
    const bool due = may_trigger && (has_events || evd.has_pushed());
    move(evd, due ? TriggerState::triggered : TriggerState::quiet);
    while (!members(TriggerState::reported).empty()) {
        move(*members(TriggerState::reported).front(), TriggerState::triggered);
    }
}

void Cno::attach(Evd& evd) {
    Members node{&evd};
    const std::lock_guard guard(lock_);
    attached_.emplace(&evd, Member{node.begin(), TriggerState::quiet});
    members(TriggerState::quiet).splice(members(TriggerState::quiet).end(), node);
}

void Cno::detach(Evd& evd) noexcept {
    const std::lock_guard guard(lock_);
    std::erase(polled_, &evd);
    move(evd, TriggerState::quiet);
    members(TriggerState::quiet).erase(attached_.extract(&evd).mapped().position);
    if (attached_.empty()) {
        ++times_emptied_;
        wake_waiters();
    }
}

void Cno::set_agent(DAT_OS_WAIT_PROXY_AGENT agent) {
    std::unique_lock guard(lock_);
    if (agent.proxy_agent_func != nullptr) {
        require(!signal_ && !shut_down_, error(DAT_INVALID_STATE));
        if (!agent_thread_.joinable()) {
            agent_thread_ = start_thread("dapple-agent", [this] { run_agents(); });
        }
        stop_polling(guard);
        if (shut_down_) return;
    }
    agent_ = agent;
    agent_due_.notify_one();
}

// An agent is called once and must then be set again. It has a thread of its own, as it may make
// any DAT call and take any time.
void Cno::run_agents() noexcept {
    std::unique_lock guard(lock_);
    for (;;) {
        lock_.wait(agent_due_, [this] {
            return shut_down_ || (agent_.proxy_agent_func != nullptr &&
                                  !members(TriggerState::triggered).empty());
        });
        const DAT_OS_WAIT_PROXY_AGENT agent = std::exchange(agent_, {});
        if (agent.proxy_agent_func == nullptr) return;
        DAT_EVD_HANDLE triggering = nullptr;
        if (!shut_down_) {
            Evd& evd = *members(TriggerState::triggered).front();
            if (waiters_ == nullptr) move(evd, TriggerState::reported);
            triggering = evd.handle();
        }
        guard.unlock();
        call_agent(agent, triggering);
        guard.lock();
    }
}

bool Cno::idle() noexcept {
    const std::lock_guard guard(lock_);
    return attached_.empty() && waiters_ == nullptr;
}

void Cno::refuse_own_agent() {
    const std::lock_guard guard(lock_);
    if (agent_thread_.is_current()) {
        fail(error(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE),
             "called from the CNO's own proxy agent; call it from another thread");
    }
}

Thread Cno::shut_down(PendingAgent pending) noexcept {
    std::unique_lock guard(lock_);
    if (pending == PendingAgent::drop) agent_ = {};
    shut_down_ = true;
    agent_due_.notify_one();
    wake_waiters();
    for (Backoff backoff; waiters_ != nullptr;) {
        guard.unlock();
        backoff.pause();
        guard.lock();
    }
    return std::move(agent_thread_);
}

void Cno::stop() {
    refuse_own_agent();
    const ControlReleased released(ia().reactor);
    shut_down(PendingAgent::drop).join();
}

DAT_CNO_PARAM Cno::parameters() noexcept {
    const std::lock_guard guard(lock_);
    DAT_CNO_PARAM out{};
    out.ia_handle = ia().consumer_handle();
    if (signal_) {
        out.proxy_type = DAT_PROXY_TYPE_FD;
        out.proxy.fd = signal_.get();
    } else if (agent_.proxy_agent_func != nullptr) {
        out.proxy_type = DAT_PROXY_TYPE_AGENT;
        out.proxy.agent = agent_;
    }
    return out;
}

namespace {

DAT_RETURN cno_create(DAT_IA_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* out) {
    return control_call<Ia>("dat_cno_create", handle, [&](Ia& ia) {
        require(out != nullptr, bad_argument(3));
        *out = ia.create<Cno>(agent, Descriptor()).handle();
    });
}

DAT_RETURN cno_fd_create(DAT_IA_HANDLE handle, DAT_FD* descriptor, DAT_CNO_HANDLE* out) {
    return control_call<Ia>("dat_cno_fd_create", handle, [&](Ia& ia) {
        require(descriptor != nullptr, bad_argument(2));
        require(out != nullptr, bad_argument(3));
        Descriptor signal = checked(open_eventfd(), "create an eventfd");
        const int number = signal.get();
        *out = ia.create<Cno>(DAT_OS_WAIT_PROXY_AGENT{}, std::move(signal)).handle();
        *descriptor = number;
    });
}

DAT_RETURN cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent) {
    return control_call<Cno>("dat_cno_modify_agent", handle, [&](Cno& cno) {
        const ControlReleased released(cno.ia().reactor);
        cno.set_agent(agent);
    });
}

DAT_RETURN cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK /*mask*/, DAT_CNO_PARAM* out) {
    return query_call<Cno>("dat_cno_query", handle, out);
}

DAT_RETURN cno_free(DAT_CNO_HANDLE handle) {
    return control_call<Cno>("dat_cno_free", handle, [](Cno& cno) {
        require(cno.idle(), error(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE));
        cno.stop();
        cno.ia().destroy(cno);
    });
}

DAT_RETURN cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
    Cno* const cno = called_as<Cno>(handle);
    if (cno == nullptr) return invalid_handle<Cno>();
    return evd != nullptr ? cno->wait(timeout, *evd) : bad_argument(3);
}

DAT_RETURN cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE* evd) {
    const DAT_RETURN outcome = cno_wait(handle, 0, evd);
    return outcome == bad_argument(3) ? bad_argument(2) : outcome;
}

}  // namespace

void install_cno_calls(DAT_PROVIDER& table) noexcept {
    table.cno_create_func = cno_create;
    table.cno_fd_create_func = cno_fd_create;
    table.cno_modify_agent_func = cno_modify_agent;
    table.cno_query_func = cno_query;
    table.cno_free_func = cno_free;
    table.cno_wait_func = cno_wait;
    table.cno_trigger_func = cno_trigger;
}

}  // namespace dapple
