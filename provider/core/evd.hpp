// An event dispatcher: an EventQueue with DAT's rules for dequeuing, waiting and notifying.
#pragma once

#include "provider/core/ia.hpp"
#include "provider/core/spi/fast_path.hpp"

namespace dapple {

class Cno;
class Evd;

// Any event that is not a completion.
struct ControlEvent : EventNode {
    ControlEvent() noexcept : EventNode{nullptr, Kind::control_event, true} {}

    DAT_EVENT event{};
    // If set, a count of queued events that includes this one.
    std::atomic<uint32_t>* quota = nullptr;
};

// A connection EVD, as its endpoints hold it. uDAPL 2.1.10 lets them belong to another open IA, and
// dapltest's limit test counts on that. They may then outlive an abrupt close of the EVD's IA.
class SharedEvd : NonCopyable {
public:
    explicit SharedEvd(Evd& evd) noexcept : evd_(&evd) {}

    // Under any lock but the EVD's own. Once the EVD has gone, events are dropped and the handle is
    // null.
    void post(std::unique_ptr<ControlEvent> control_event) noexcept;
    DAT_EVD_HANDLE handle() noexcept;

private:
    friend class Evd;

    SpinLock lock_{LockRank::async_evd};
    Evd* evd_;
};

class Evd final : public Object, public EventQueue {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_EVD;
    static constexpr auto handle_subtype = DAT_NO_SUBTYPE;
    // How many pending connection requests, or async events, are held beyond the queue's length.
    static constexpr uint32_t overflow_allowance = 4096;

    Evd(Ia& owner, DAT_COUNT length, DAT_EVD_FLAGS flags);
    ~Evd() override;

    bool takes(int streams) const noexcept { return (flags_ & streams) != 0; }
    uint32_t length() const noexcept { return length_; }
    // Returns null unless the EVD takes connection events.
    const std::shared_ptr<SharedEvd>& shared() const noexcept { return shared_; }
    bool in_use() const noexcept override { return Object::in_use() || shared_.use_count() > 1; }

    // -- With no lock

    template <FastPath Fast>
    DAT_RETURN dequeue(DAT_EVENT& event) noexcept;
    DAT_RETURN wait(DAT_TIMEOUT timeout, uint32_t threshold, DAT_EVENT& event, DAT_COUNT& more);
    // Polls the transport and queues its completions, without dequeuing any.
    void collect() noexcept;

    // -- Under any lock but this EVD's own

    void post(std::unique_ptr<ControlEvent> control_event) noexcept {
        push(*control_event.release());
    }
    void post_async(DAT_EVENT_NUMBER number, DAT_HANDLE subject, DAT_COUNT reason) noexcept;

    // -- Under the control lock, which these release while they wait for the EVD's

    void post_software(const DAT_EVENT& event);
    void resize(DAT_COUNT length);
    void set_cno(Cno* cno);
    void set_enabled(bool enabled) noexcept;
    void set_waitable(bool waitable) noexcept;
    bool has_waiter() noexcept;
    // Returns when a waiter, if any, has left with DAT_ABORT. Later waits return that at once.
    void shut_down() noexcept;
    // Refuses the connection requests that nobody has dequeued, and so nobody could answer.
    void refuse_queued_requests() noexcept;
    DAT_EVD_PARAM parameters() noexcept;

    Counters<DispatcherCounter> counters;

private:
    friend class Cno;
    class Waiting;

    void announce() noexcept override;
    void interrupt_sleep() noexcept override;
    void evict_waiter() noexcept;
    [[gnu::noinline]] DAT_RETURN dequeue_slow(DAT_EVENT& event) noexcept;
    [[gnu::noinline]] static DAT_RETURN yield_and_return(DAT_RETURN code) noexcept;

    // These need lock().
    bool poll() noexcept;
    void take(DAT_EVENT& event) noexcept;
    bool take_plain(DAT_EVENT& event) noexcept;
    void take_other(DAT_EVENT& event) noexcept;
    void describe(const Cookie& cookie, DAT_DTOS operation, DAT_EVENT& event) noexcept;
    void describe_further(const Cookie& cookie, DAT_EVENT& event) const noexcept;
    template <FastPath Fast>
    [[gnu::noinline, gnu::flatten]] DAT_RETURN poll_and_leave(DAT_EVENT& event) noexcept;
    DAT_RETURN take_and_leave(DAT_EVENT& event) noexcept;
    DAT_RETURN take_other_and_leave(DAT_EVENT& event) noexcept;
    void set_waiting(bool waiting) noexcept;
    void update_fast_path() noexcept;
    void update_cno() noexcept;
    void set_cno_polling(bool polling) noexcept;
    // Returns true if the transport advises a yield. `last` says that the CNO stops polling.
    bool poll_for_cno(bool last) noexcept;
    DAT_RETURN wait_error() const noexcept;
    DAT_RETURN wait_code(DAT_RETURN_TYPE code) const noexcept;

    // As in uDAPL 2.1.10, a DTO EVD returns QUEUE_EMPTY without the error class.
    static constexpr DAT_RETURN dto_empty_code = bare(DAT_QUEUE_EMPTY);

    const DAT_EVD_FLAGS flags_;
    Relaxed<uint32_t> length_;

    // Under lock().
    bool fast_path_ = false;  // a DTO EVD with no waiter and no CNO
    bool cno_polling_ = false;
    bool waitable_ = true;
    bool shut_down_ = false;
    Clock::duration spin_;
    uint32_t failed_spins_ = 0;
    // Written under lock(), and read by announce().
    std::atomic<bool> waiting_{false};
    std::atomic<int> sleeper_{-1};

    // cno_ and enabled_ are written under both lock() and signal_lock_, and read under either.
    SpinLock signal_lock_{LockRank::evd_signal};
    Cno* cno_ = nullptr;
    bool enabled_ = true;

    std::atomic<uint32_t> software_events_{0};
    std::atomic<uint32_t> async_events_{0};
    std::shared_ptr<SharedEvd> shared_;
};

}  // namespace dapple
