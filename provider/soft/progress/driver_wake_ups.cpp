// A connection's wake-ups. A progress thread serves them, unless the consumer is in a call.
#include <sys/epoll.h>

#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {

using namespace std::chrono_literals;

// ---- The progress threads

bool Driver::serve(uint32_t events, bool found_lock_held) noexcept {
    // A consumer that polled this recently has probably just been preempted by this very thread.
    constexpr auto preemption_time = 25us;
    const Clock::time_point now = Clock::now();
    const bool present =
        is_polled() && (found_lock_held || now - last_post_.get() < preemption_time ||
                        consumer_is_present(now, preemption_time));
    const uint64_t requests_before = qp_.requester.progress();
    const bool was_holding = qp_.is_holding() || qp_.is_blocked();
    const uint32_t executed = qp_.state.ack.executed;
    const uint32_t link_events = events & (Task::nudged - 1);
    if (link_events != 0) link_->on_woken(link_events);
    if ((events & Task::stale_reservations) != 0) qp_.responder.release_reservations();
    if ((events & Task::nudged) != 0) note_nudge();
    if ((events & Task::overdue) != 0 && holds_ack_) delayed_ack_.note_timeout();
    if (polling_ && !present) stream_.reset();

    Link::Input input = Link::Input::none;
    serving_cpu_ = sched_getcpu();
    {
        Turn turn(*this, nullptr);
        if (link_events != 0) turn.hold = Hold::acks;
        input = turn.receive();
        turn.transmit();
        if (polling_) turn.hold = Hold::nothing;
        if (input != Link::Input::none || qp_.requester.progress() != requests_before) {
            escalate_for_waiter(turn);
        }
    }
    serving_cpu_ = no_cpu;
    // No more input can be read, but the peer has none that it could count as delivered.
    const bool hung_up = (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    if (open_ && hung_up && !qp_.responder.wants_input()) owner_.end(Fault::none);
    if (!open_) return false;

    if (input != Link::Input::none) {
        join_pollers();
        if (qp_.state.ack.executed != executed) delayed_ack_.note_request();
        last_served_ = now;
    }
    if (!polling_ && input != Link::Input::none) {
        evidence_.note_other_arrivals(1, polls());
        if (evidence_.suffices() || busy_server_will_poll(now)) enter_polling_mode();
    } else if (polling_ && (!present || needs_thread() || consumer_is_asleep())) {
        // A sleeper is replaced too, since this thread may have taken the wake-up meant for it.
        leave_polling_mode(!has_sleeper() && (input != Link::Input::none || was_holding));
    }
    if ((events & Task::checks_ended) != 0) stop_checking_peer(nullptr);
    return open_ && (!watch() || (input == Link::Input::more && !polling_));
}

void Driver::note_nudge() noexcept {
    delayed_ack_.note_nudge();
    link_->on_nudged();
}

// ---- Wake-ups that come during a call

// A progress thread that waited for the lock would only get in the way of a consumer that is inside
// a call. On a shared core it could do so at every post, and its naps would halve the speed of a
// long copy. So the consumer takes the wake-up as its call ends.
bool Driver::leave_to_consumer(uint32_t events) noexcept {
    constexpr uint32_t can_wait = Task::nudged | Task::more | EPOLLIN | EPOLLOUT;
    if (events == 0 || (events & ~can_wait) != 0) return false;
    for (uint32_t state = call_state_; state != 0;) {
        if (call_state_.compare_exchange_weak(state, state | events)) return true;
    }
    return false;
}

void Driver::submit_after_call() noexcept {
    if (!is_in_call_) return task_.submit(Task::more);
    call_state_ |= in_call | Task::more;
}

bool Driver::take_wake_up(uint32_t events, EventQueue* held) noexcept {
    // Another turn would only make the call longer, and a thread is to do the rest anyway.
    if (events == Task::more && !is_polled()) {
        task_.submit(Task::more);
        return false;
    }
    if (const uint32_t ready = events & (EPOLLIN | EPOLLOUT); ready != 0) link_->on_woken(ready);
    if ((events & Task::nudged) != 0) note_nudge();
    Link::Input input = Link::Input::none;
    {
        Turn turn(*this, held);
        input = turn.receive();
        turn.transmit();
        escalate_for_waiter(turn);
    }
    if ((events & EPOLLIN) != 0) note_arrival_by_consumer();
    // The wake-up is used up, so the link is watched anew, as after a progress thread's turn.
    if (open_ && (!watch() || (input == Link::Input::more && !is_polled())))
        task_.submit(Task::more);
    return input != Link::Input::none;
}

}  // namespace dapple::soft
