// The hand-overs of a connection between a polling consumer, a sleeping one and a progress thread.
#include "provider/core/sys/control_wait.hpp"
#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {

using namespace std::chrono_literals;

uint32_t Driver::polls() const noexcept {
    uint32_t total = 0;
    for (size_t i = 0; i < entry_count_; ++i) total += entries_[i].poller->polls();
    return total;
}

bool Driver::consumer_is_asleep() const noexcept {
    return std::any_of(entries_.begin(), entries_.begin() + entry_count_,
                       [](const PollEntry& entry) { return entry.poller->is_asleep(); });
}

bool Driver::needs_thread() const noexcept {
    return std::any_of(entries_.begin(), entries_.begin() + entry_count_,
                       [](const PollEntry& entry) { return entry.poller->needs_thread(); });
}

// Whether polling mode could leave blocked output to the watchdog.
bool Driver::output_needs_thread() const noexcept {
    // The peer would not nudge if the consumer stopped polling.
    if (qp_.is_blocked_unseen()) return true;
    // A sleeper cannot be made to watch for room. A progress thread's turn replaces it anyway.
    const bool sleeps_without_room =
        has_sleeper() && watched_.watcher == Interest::Watcher::waiter && !watched_.room;
    return qp_.is_blocked() && sleeps_without_room && !is_serving();
}

bool Driver::consumer_is_present(Clock::time_point now, Clock::duration within) const noexcept {
    // After this long a sleeper gives up polling mode, so that an idle process has no timer
    // running.
    constexpr Clock::duration longest_sleep = 4ms;
    if (now - polled_at_.get() < within) return true;
    return std::ranges::any_of(entries_, [&](const PollEntry& entry) {
        return entry.listed &&
               entry.poller->is_polling(now, entry.has_sleeper ? longest_sleep : within);
    });
}

// A busy server polls only once for many arrivals, so its polls never give evidence enough, and one
// pause would leave its connections armed for good. An unfinished transfer stays with the thread,
// since the server may have left.
bool Driver::busy_server_will_poll(Clock::time_point now) const noexcept {
    const Poller* const poller = entries_[0].poller;
    const bool is_unfinished =
        qp_.is_blocked() || expects_input() || qp_.requester.awaits_response();
    return poller != nullptr && poller->is_amid_stream(now) && !is_unfinished;
}

// A consumer that spins on its memory polls often too, so frequent polls alone are not trusted
// again at once after they have kept an arrival waiting.
bool Driver::trusts_polls(Clock::time_point now) const noexcept {
    constexpr auto distrust = 2ms;
    return now - misled_at_.get() > distrust;
}

// ---- Modes

Interest Driver::interest() const noexcept {
    using enum Interest::Watcher;
    const PollEntry& first = entries_[0];
    if (is_polled()) {
        const Poller* const poller = first.poller;
        return {.watcher = Interest::Watcher::poller,
                .polling_thread = poller != nullptr ? poller->polling_thread() : 0};
    }
    const bool polls_for_receives = !polling_ && first.listed && !first.poller->is_asleep() &&
                                    !first.poller->needs_thread() &&
                                    qp_.state.endpoint.receives.events() != nullptr;
    return {.watcher = polling_ ? waiter : thread,
            .input = qp_.responder.wants_input(),
            .room = qp_.is_blocked(),
            .polls_for_receives = polls_for_receives};
}

// Returns false if there is work already, which would not wake the watcher.
bool Driver::watch() noexcept {
    watched_ = interest();
    // The next Write is then checked in full, which offers the peer direct access again.
    if (!polling_) qp_.state.memory.forget_target();
    if (watched_.polls_for_receives) {
        qp_.responder.grant_receives();
    } else {
        qp_.responder.forget_receive_grants();
    }
    return link_->watch(watched_) || !open_;
}

void Driver::note_arrival_by_consumer() noexcept {
    if (polling_) return;
    evidence_.note_arrival_by_poll(polls());
    if (evidence_.suffices()) enter_polling_mode();
}

void Driver::enter_polling_mode() noexcept {
    if (polling_ || !open_ || output_needs_thread()) return;
    join_pollers();
    // A waiter that is already asleep would not learn of input.
    if (needs_thread() || consumer_is_asleep()) return;
    polling_ = true;
    waited_ = waited_ || !stream_.is_established();
    if (!watch()) task_.submit();
    end_turn(Hold::acks, nullptr);
}

void Driver::leave_polling_mode(bool work_was_left) noexcept {
    polling_ = false;
    armed_at_ = Clock::now();
    waited_ = true;
    evidence_.note_lapse(work_was_left);
    placements_seen_ = link_->placements_by_peer();
    if (work_was_left) {
        misled_at_ = armed_at_;
        qp_.state.count(TrafficCounter::thread_rescues);
    }
    end_turn(Hold::nothing, nullptr);
}

void Driver::tick(const Tick& tick) noexcept {
    if (!open_) return;
    if (tick.quiet || !tick.steady) waited_ = true;
    const bool keeps_polling = tick.sustained && trusts_polls(tick.now);
    const bool mode_may_change = polling_ ? link_->peer_gave_up()
                                          : link_->placements_by_peer() != placements_seen_ ||
                                                (keeps_polling && !needs_thread());
    if (!mode_may_change && !(tick.quiet && awaits_peer_)) [[likely]]
        return;

    const std::unique_lock guard(lock(), std::try_to_lock);
    if (!guard || !open_) return;
    if (!polling_) {
        const uint32_t placements = link_->placements_by_peer();
        if (placements != placements_seen_) {
            evidence_.note_other_arrivals(placements - placements_seen_, polls());
            placements_seen_ = placements;
            arrivals_ += 1;
        }
        if (evidence_.suffices() || keeps_polling) enter_polling_mode();
    } else if (is_polled() && link_->peer_gave_up()) {
        // If the peer has placed a request itself, the next arrival shows whether the consumer is
        // back for good. If it has only nudged, it will do so again.
        if (link_->placements_by_peer() != placements_seen_) {
            misled_at_ = tick.now;
            leave_polling_mode(false);
        }
        if (open_ && !watch()) task_.submit();
    }
    if (tick.quiet && awaits_peer_ && open_) {
        Turn turn(*this, nullptr);
        turn.hold = idle_polls_ < polls_of_a_wait ? Hold::everything : Hold::nothing;
        check_peer(turn, tick.now, Waited::so_far);
    }
}

void Driver::leave(PollEntry& entry) noexcept {
    const std::unique_lock guard(lock(), std::try_to_lock);
    if (!guard || entry.has_sleeper || has_output_) return;
    entry.poller->remove(entry);
    if (!open_) return;
    if (polling_) leave_polling_mode(false);
    stop_checking_peer(nullptr);
}

// ---- Sleepers

// The endpoint's lock may be held through a page fault, and the EVD's other connections must not
// wait for that. The task then brings the mode up to date, and escalates for the waiter.
std::unique_lock<BiasedLock> Driver::lock_or_submit(uint32_t events) noexcept {
    if (lock().try_lock_for(brief_wait)) return {lock(), std::adopt_lock};
    task_.submit(Task::due | events);
    return {};
}

bool Driver::begin_sleep(PollEntry& entry, pollfd* descriptor) noexcept {
    const std::unique_lock guard = lock_or_submit(Task::checks_ended);
    if (!guard || !open_) return false;
    evidence_.note_sleep(polls());
    // On a busy connection the waiter watches the link itself, which saves a thread's wake-up. That
    // needs every waiter that is asleep to be watching. A status is no traffic: each change of mode
    // sends one, so two idle ends would keep each other busy.
    const uint32_t traffic =
        posts_ + qp_.state.ack.executed + static_cast<uint32_t>(qp_.requester.progress());
    const bool busy = std::exchange(entry.traffic_at_sleep, traffic) != traffic;
    const bool is_only_sleeper = std::ranges::none_of(entries(), [&](const PollEntry& other) {
        return &other != &entry && other.poller->is_asleep();
    });
    const bool can_watch = descriptor != nullptr && qp_.state.traits.has_descriptor;
    if (can_watch && busy && (polling_ || (is_only_sleeper && !needs_thread()))) {
        join_pollers();
        polling_ = true;
        entry.has_sleeper = true;
    } else if (polling_) {
        leave_polling_mode(false);
    }
    stop_checking_peer(&entry.poller->queue());
    if (entry.has_sleeper && polling_ && watch() && open_) {
        *descriptor = link_->sleep_descriptor(watched_);
        return true;
    }
    // Work that is there already goes to a thread too, but the poll that follows gets it first.
    entry.has_sleeper = false;
    if (polling_) leave_polling_mode(false);
    return false;
}

void Driver::end_sleep(PollEntry& entry, uint32_t events) noexcept {
    entry.has_sleeper = false;
    const std::unique_lock guard = lock_or_submit(events);
    // When the connection is armed, a progress thread is watching the descriptor too.
    if (!guard || !open_ || !polling_) return;
    if (events != 0) link_->on_woken(events);
    if (!has_sleeper()) {
        watch();  // the poll that follows takes what is there
        update_waiting();
        update_fast_path();
    } else if (events != 0) {
        leave_polling_mode(false);  // the wake-up that this sleeper took may have been the other's
    }
}

// ---- The watchdog

void Driver::update_watchdog() noexcept {
    const bool wanted = polling_ || holds_ack_ || has_reservations_;
    // A connection that delays its acknowledgements stays until review() finds it idle.
    if (wanted == in_watchdog_ || (!wanted && open_ && !is_serving() && delayed_ack_.may_delay()))
        return;
    in_watchdog_ = wanted;
    if (wanted) {
        watchdog_.add(*this);
    } else {
        watchdog_.remove(*this);
    }
}

// This takes no lock, so that a polling consumer keeps the bias of the endpoint's.
void Driver::review(Clock::time_point now) noexcept {
    // A peer that has credits and is running uses them well within this time.
    constexpr auto longest_reservation = 20ms;
    if (std::exchange(arrivals_at_review_, arrivals_) != arrivals_ || !has_reservations_) {
        quiet_since_ = now;
    } else if (now - quiet_since_ > longest_reservation) {
        task_.submit(Task::stale_reservations);
    }
    const bool overdue =
        polling_ ? !lock().is_held() && (!consumer_is_present(now, poll_grace) || needs_thread())
                 : (holds_ack_ || !has_reservations_) && now - last_served_.get() > poll_grace;
    if (overdue) task_.submit(Task::overdue);
}

void Driver::flush_before_exit() noexcept {
    if (!lock_soon(lock())) return;
    end_turn(Hold::nothing, nullptr);
    lock().unlock();
}

}  // namespace dapple::soft
