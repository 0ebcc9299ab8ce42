// Decides who drives one open connection, and when its output is sent (guarantees 1 and 10).
//
// A connection is in one of two modes. When it is armed, input wakes a progress thread, and a peer
// on this host places data itself. In polling mode, input waits for the consumer's next poll, and
// output may wait to be combined. Polling mode is only a prediction: a side that is left waiting by
// it escalates, and the watchdog ends it if both programs have left the library.
//
// All work happens in turns, under the endpoint's lock, and each turn ends by sending what may not
// wait. tests/unit/progress.pml models the hand-overs.
#pragma once

#include <sched.h>

#include "provider/soft/carrier.hpp"
#include "provider/soft/progress/poller.hpp"
#include "provider/soft/progress/watchdog.hpp"
#include "provider/soft/qp/queue_pair.hpp"

namespace dapple::soft {

class Driver final : private Watchdog::Client {
public:
    class Owner {
    public:
        // Ends the connection, for a fault or with Fault::none as a disconnect. Calls stop().
        virtual void end(Fault fault) noexcept = 0;

    protected:
        ~Owner() = default;
    };

    Driver(Owner& owner, QueuePair& qp, Task& task, Watchdog& watchdog) noexcept;

    // -- Under the endpoint's lock

    // `is_fast` says that the link is of the class for which the fast path is instantiated.
    void start(Link& link, Carrier& carrier, bool is_fast) noexcept;
    void stop() noexcept;

    void post_request(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    void post_receive(Cookie& cookie, Segments segments) noexcept;
    // The fast instances of those two. They return false, having changed nothing, to decline.
    template <typename FastLink>
    bool post_request_inline(Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
                             const Operands* operands) noexcept;
    bool post_receive_inline(Cookie& cookie, const DAT_LMR_TRIPLET& segment) noexcept;
    // Whether a post has yet to see a polling peer take its request.
    bool pickup_is_pending() const noexcept;
    // One turn of that wait. Returns false if there is no more reason to wait.
    bool check_pickup() noexcept;

    // A progress thread's turn. `found_lock_held` is taken to mean that a call has just ended.
    // Returns true if there is more to do.
    bool serve(uint32_t events, bool found_lock_held) noexcept;
    void begin_close() noexcept;
    // Precedes an abrupt close. Completes what the peer has already done, and touches no memory.
    void drain() noexcept;
    void take_placed_sends() noexcept;
    // No outstanding request was posted after this. In polling mode a post may read no clock.
    std::optional<Clock::time_point> last_post_by() const noexcept {
        return polling_ ? std::nullopt : std::optional(std::max(last_post_.get(), armed_at_));
    }

    // -- For a Poller, under its EVD's lock alone

    struct Tick {
        Clock::time_point now;
        bool quiet;      // nothing has arrived on this connection since the last tick
        bool steady;     // the consumer has polled without a pause since the last tick
        bool sustained;  // it has been polling for at least poll_grace
    };

    // Returns true if it got anything done.
    bool poll(EventQueue* held, bool has_input) noexcept;
    // The fast instance of poll(). Returns false, having changed nothing, to decline.
    template <typename FastLink>
    [[gnu::noinline, gnu::flatten]] bool poll_inline(FastLink& link, EventQueue& held) noexcept;
    void poll_for_post() noexcept;
    void tick(const Tick& tick) noexcept;
    // Hands an idle connection to the progress threads, and takes it out of the poller's set.
    void leave(PollEntry& entry) noexcept;
    // Returns whether the sleeper is to watch `descriptor`, which is null if it can watch no more.
    bool begin_sleep(PollEntry& entry, pollfd* descriptor) noexcept;
    void end_sleep(PollEntry& entry, uint32_t events) noexcept;

    // -- With no lock

    // Returns true if `events` only say that data can move and the consumer is in a post or a poll,
    // which will then see to them.
    bool leave_to_consumer(uint32_t events) noexcept;
    bool is_open() const noexcept { return open_; }
    // Whether the caller has taken its CPU from a progress thread that is amid a turn.
    bool has_preempted_thread() const noexcept {
        return is_serving() && serving_cpu_ == sched_getcpu();
    }
    // These three are constant once the connection has been open.
    Link& link() const noexcept { return *link_; }
    Carrier& carrier() const noexcept { return *carrier_; }
    Link* fast_link() const noexcept { return fast_link_; }
    // Whether the next poll has work to do even without input.
    bool has_output() const noexcept { return has_output_; }
    uint32_t arrivals() const noexcept { return arrivals_; }
    // Changes with any traffic.
    uint32_t activity() const noexcept { return arrivals_ + posts_; }
    std::span<PollEntry> entries() noexcept { return {entries_.data(), entry_count_}; }

private:
    class Sink;
    class AckSink;
    class Turn;

    // What the last turn left open to the fast path.
    enum class Fast : uint8_t {
        nothing,
        posts,       // each of which must end a turn
        everything,  // posts and arrivals, whose turn the next poll ends
    };

    struct Post {
        Clock::time_point start;  // taken before its payload is copied, which may take long
        uint32_t length;
        bool overlapped;                   // an earlier request was unacknowledged
        bool follows_held_output = false;  // of an established stream
    };

    // This bit of call_state_ is set while the consumer is in a call. The others are the task's
    // events that have been left to it.
    static constexpr uint32_t in_call = 1U << 31;
    static constexpr int no_cpu = -2;  // sched_getcpu() gives -1 if it fails

    BiasedLock& lock() const noexcept { return qp_.state.endpoint.lock; }
    // Whether a poll is expected soon.
    bool is_polled() const noexcept { return polling_ && !has_sleeper(); }
    bool is_serving() const noexcept { return serving_cpu_ != no_cpu; }
    bool has_sleeper() const noexcept { return entries_[0].has_sleeper || entries_[1].has_sleeper; }

    // driver.cpp has the turns.
    bool survives(Fault fault) noexcept {
        if (fault != Fault::none) [[unlikely]]
            owner_.end(fault);
        return fault == Fault::none;
    }
    template <typename Call>
    bool taking_wake_ups(EventQueue* held, Call&& call) noexcept;
    void issue_request(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    [[gnu::noinline]] void finish_inline_post(uint32_t length, bool overlapped) noexcept;
    void finish_post(Post post) noexcept;
    void take_input_in_post(Hold hold) noexcept;
    [[gnu::noinline]] void poll_in_post() noexcept;
    [[gnu::noinline]] void finish_poll(EventQueue& held) noexcept;
    bool poll_locked(EventQueue* held, bool has_input) noexcept;
    Hold hold_for_post(Post post) noexcept;
    void end_turn(Hold hold, EventQueue* held) noexcept;
    void announce_mode(bool delays_acks) noexcept;
    void update_fast_path() noexcept;
    void join_pollers() noexcept;

    // driver_wake_ups.cpp has serve(), and the wake-ups that come during a call.
    void note_nudge() noexcept;
    void submit_after_call() noexcept;
    bool take_wake_up(uint32_t events, EventQueue* held) noexcept;

    // driver_modes.cpp has the changes of mode.
    uint32_t polls() const noexcept;
    bool consumer_is_asleep() const noexcept;
    bool needs_thread() const noexcept;
    bool output_needs_thread() const noexcept;
    bool consumer_is_present(Clock::time_point now, Clock::duration within) const noexcept;
    bool busy_server_will_poll(Clock::time_point now) const noexcept;
    bool trusts_polls(Clock::time_point now) const noexcept;
    Interest interest() const noexcept;
    bool watch() noexcept;
    void note_arrival_by_consumer() noexcept;
    void enter_polling_mode() noexcept;
    void leave_polling_mode(bool work_was_left) noexcept;
    std::unique_lock<BiasedLock> lock_or_submit(uint32_t events) noexcept;
    void update_watchdog() noexcept;
    void review(Clock::time_point now) noexcept override;
    void flush_before_exit() noexcept override;

    // driver_escalation.cpp has what this side does when it is the one left waiting.
    enum class Waited : uint8_t { so_far, long_enough };
    template <typename FastLink>
    [[gnu::noinline]] void await_pickup_inline(FastLink& link) noexcept;
    void await_pickup() noexcept;
    bool expects_input() const noexcept;
    bool awaits_peer() const noexcept;
    bool peer_is_polling() const noexcept;
    Clock::duration reaction_time() const noexcept;
    void update_waiting() noexcept;
    bool check_peer(Turn& turn, Clock::time_point now, Waited waited) noexcept;
    void stop_checking_peer(EventQueue* held) noexcept;
    void escalate_for_waiter(Turn& turn) noexcept;

    // The fast path reads and writes these.
    Fast fast_ = Fast::nothing;
    Relaxed<bool> has_output_{false};
    // The consumer has waited, or taken a request, since its last post. That post ended any stream.
    Relaxed<bool> waited_{true};
    bool checks_pickup_ = false;
    uint8_t idle_polls_ = 0;
    Relaxed<uint32_t> arrivals_{first_count};
    Relaxed<uint32_t> posts_{first_count};
    PostRun post_run_;
    Link* fast_link_ = nullptr;
    QueuePair& qp_;

    Relaxed<bool> open_{false};
    Relaxed<bool> polling_{false};
    Relaxed<bool> awaits_peer_{false};
    Relaxed<bool> holds_ack_{false};  // while armed
    Relaxed<bool> has_reservations_{false};
    bool is_waiting_ = false;  // as last told to the link
    bool in_watchdog_ = false;
    bool is_in_call_ = false;  // whether or not call_state_ tells the progress threads so
    uint8_t entry_count_ = 0;
    Relaxed<int> serving_cpu_{no_cpu};  // on which a progress thread began the present turn
    std::atomic<uint32_t> call_state_{0};
    Interest watched_{Interest::Watcher::thread};
    Link* link_ = nullptr;
    Carrier* carrier_ = nullptr;
    std::array<PollEntry, 2> entries_;  // one for each different EVD, the receives' first

    PollingEvidence evidence_;
    StreamDetector stream_;
    DelayedAck delayed_ack_;
    StallTimer stall_;
    Relaxed<uint32_t> placements_seen_{0};
    uint32_t posts_held_ = 0;
    uint32_t replies_taken_ = first_count;
    Relaxed<Clock::time_point> last_post_;
    Relaxed<Clock::time_point> polled_at_;  // as seen by a post or a progress thread
    Relaxed<Clock::time_point> last_served_;
    Relaxed<Clock::time_point> misled_at_;  // when polling mode last kept an arrival waiting
    Clock::time_point held_since_;
    Clock::time_point armed_at_;

    // These are under the watchdog's lock.
    uint32_t arrivals_at_review_ = 0;
    Clock::time_point quiet_since_;

    Owner& owner_;
    Task& task_;
    Watchdog& watchdog_;
};

// Feeds a link's input to the queue pair.
class Driver::Sink final : public FrameSink {
public:
    Sink(Driver& driver, EventQueue* held) noexcept : driver_(driver), held_(held) {}

    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override {
        if (!frame.is_response()) driver_.waited_ = true;
        return driver_.survives(driver_.qp_.on_frame(frame, placed, rest, held_));
    }
    Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                    std::span<iovec> out) noexcept override {
        return driver_.qp_.placement(frame, offset, length, out);
    }
    bool on_ack(Ack ack) noexcept override {
        return driver_.survives(driver_.qp_.on_ack(ack, held_));
    }
    bool on_control(ControlState control) noexcept override {
        return driver_.survives(driver_.qp_.on_control(control, held_));
    }
    bool wants_input() const noexcept override { return driver_.qp_.responder.wants_input(); }

private:
    Driver& driver_;
    EventQueue* const held_;
};

// One spell of work on an open connection. Its destructor sends what may not wait, and makes sure
// that someone will do the rest.
class Driver::Turn : NonCopyable {
public:
    // `held` is the EVD whose lock the caller holds, or null.
    Turn(Driver& driver, EventQueue* held) noexcept
        : sink(driver, held), driver_(driver), held_(held) {}
    ~Turn() { driver_.end_turn(hold, held_); }

    Link::Input receive() noexcept;
    void transmit() noexcept;

    Sink sink;
    Hold hold = Hold::nothing;

private:
    Driver& driver_;
    EventQueue* const held_;
};

}  // namespace dapple::soft
