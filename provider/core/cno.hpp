// A consumer notification object: one place to wait for several EVDs.
//
// A new event triggers the CNO, and a wait consumes the trigger. Programs commonly drain only one
// EVD per trigger, so any dequeue also renews the triggers of EVDs that still hold events.
#pragma once

#include <condition_variable>
#include <list>
#include <unordered_map>
#include <vector>

#include "provider/core/evd.hpp"
#include "provider/core/sys/mutex.hpp"

namespace dapple {

class Cno final : public Object {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_CNO;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_CNO;
    // dat_cno_free waits for the proxy agent, which may be making a call on this CNO.
    static constexpr bool calls_claim = false;

    // `signal`, if not empty, is an eventfd to keep readable while a trigger is pending.
    Cno(Ia& owner, DAT_OS_WAIT_PROXY_AGENT agent, Descriptor signal);

    // -- With no lock

    DAT_RETURN wait(DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd);
    void set_agent(DAT_OS_WAIT_PROXY_AGENT agent);

    // -- Under one of the EVD's locks

    void trigger(Evd& evd) noexcept;
    // Recomputes the triggers after a dequeue or wait on `evd`, or a change of its state.
    void update(Evd& evd, bool may_trigger, bool has_events) noexcept;
    // Asks wait() to poll `evd` until it next sleeps. Returns false if the CNO has no room for it,
    // or if its consumer is asleep or may wait outside the library.
    bool start_polling(Evd& evd) noexcept;

    // -- Under the control lock

    void attach(Evd& evd);
    void detach(Evd& evd) noexcept;
    bool idle() noexcept;
    // Fails if called on the proxy agent's thread, which can neither join itself nor outlive the
    // library.
    void refuse_own_agent();
    // What becomes of an agent that is still set. If it is called, it is given no EVD.
    enum class PendingAgent : uint8_t { call, drop };
    // Returns when the waiters have left. The caller joins the agent's thread, without the control
    // lock.
    [[nodiscard]] Thread shut_down(PendingAgent pending) noexcept;
    // Ends the waits and the agent's thread, with the control lock released.
    void stop();
    DAT_CNO_PARAM parameters() noexcept;

private:
    using Members = std::list<Evd*>;
    // `reported` means that a wait has returned the EVD, which may still hold events.
    enum class TriggerState : uint8_t { quiet, triggered, reported };
    struct Member {
        Members::iterator position;
        TriggerState state;
    };
    struct Waiter;

    // These need lock_.
    Members& members(TriggerState state) noexcept { return lists_[static_cast<size_t>(state)]; }
    void move(Evd& evd, TriggerState state) noexcept;
    void wake_waiters() noexcept;
    void run_agents() noexcept;
    // Each of these releases the lock for a moment.
    enum class Poll : uint8_t { again, last };
    void poll_next(std::unique_lock<Mutex>& guard, Poll poll) noexcept;
    void stop_polling(std::unique_lock<Mutex>& guard) noexcept;

    Mutex lock_{LockRank::cno};
    std::unordered_map<const Evd*, Member> attached_;
    std::array<Members, 3> lists_;
    Waiter* waiters_ = nullptr;
    uint64_t times_emptied_ = 0;  // how often the last attached EVD was detached
    bool shut_down_ = false;

    static constexpr size_t max_polled = 8;
    std::vector<Evd*> polled_;  // its capacity is max_polled
    size_t next_polled_ = 0;
    uint32_t sleepers_ = 0;

    Descriptor signal_;
    DAT_OS_WAIT_PROXY_AGENT agent_{};
    std::condition_variable agent_due_;
    Thread agent_thread_;
};

}  // namespace dapple
