// Who drives a connection (guarantee 1): the hand-overs between a polling consumer, a sleeping one
// and the progress thread.
#include <sys/epoll.h>

#include <algorithm>

#include "provider/soft/connection.hpp"

namespace dapple::soft {

// ---- The progress thread

void Connection::on_descriptor(uint32_t events) noexcept {
    const std::lock_guard guard(endpoint().lock);
    if (!link_ || link_closed_) return;
    link_->on_ready(events);
    if (is_open()) return serve();
    update_watch();
}

void Connection::on_timer() noexcept {
    if (phase_ == Phase::opening) {
        if (!link_ || link_closed_) dial_next();
        return;
    }
    const std::lock_guard guard(endpoint().lock);
    if (is_open()) serve();
}

void Connection::serve() noexcept {
    constexpr int most_rounds = 8;
    const uint32_t executed = context_.ack.executed;
    // Judged beforehand, since the work may keep a consumer from its processor.
    const bool attended = is_attended(Clock::now());
    bool arrived = false;
    for (int round = 0; round < most_rounds && is_open(); ++round) {
        const bool more = link_->receive();
        arrived |= more;
        transmit();
        conclude(Haste::none);
        // A socket says by itself whether there is more.
        if (!more || socket_ >= 0) break;
    }
    if (!is_open()) return;
    if (arrived) {
        traffic_ += 1;
        join_sources();
        if (context_.ack.executed != executed && !attended) lease_.forfeit();
    }
    // The thread may have taken the wake-up that was meant for a sleeper.
    if (sleepers_ != 0 && lease_.held()) end_lease(false);
    if (is_open() && !lease_.held()) arm_for_thread();
}

void Connection::arm_for_thread() noexcept {
    if (!link_->arm(blocked_)) timer_.start();
    update_watch();
}

void Connection::update_watch() noexcept {
    if (!link_ || link_closed_) return;
    // A poller finds the end of a stream by reading, but a ring does not show its writer's death.
    const uint32_t while_leased = socket_ >= 0 ? 0 : uint32_t{EPOLLRDHUP};
    if (!watch_.set(link_->descriptor(), lease_.held() ? while_leased : link_->events(blocked_))) {
        log::error("cannot watch a connection: errno %d; check fs.epoll.max_user_watches", errno);
        finish(CloseReason::broken, Fault::local);
    }
}

// ---- The lease

bool Connection::is_attended(Clock::time_point now) const noexcept {
    if (posting_ || now - stood_in_at_.get() < Lease::recent) return true;
    return std::ranges::any_of(places_, [&](const Source::Place& place) {
        return place.taken && place.source->is_attended(now, place.watched);
    });
}

// Whoever waits on a CNO does not poll.
bool Connection::wants_thread() const noexcept {
    return std::ranges::any_of(places_, [](const Source::Place& place) {
        return place.source != nullptr && place.source->has_cno();
    });
}

void Connection::earn_lease(uint32_t points) noexcept {
    if (socket_ >= 0) points *= Lease::socket_factor;
    if (!is_open() || wants_thread() || !lease_.earn(points)) return;
    responder_.set_passive(false);
    if (sleepers_ == 0) link_->disarm();
    commons_.warden.watch(ward_);
    update_watch();
}

void Connection::end_lease(bool work_was_left) noexcept {
    lease_.end(work_was_left);
    responder_.set_passive(true);
    if (work_was_left) context_.count(TrafficCounter::thread_rescues);
    if (is_open()) conclude(Haste::none);
    if (is_open()) arm_for_thread();
}

void Connection::review_lease(Clock::time_point now) noexcept {
    // Without the lock, so that its consumer stays the favourite.
    if (is_open() && lease_.held() && is_attended(now) && !wants_thread()) return lease_.renew();
    const std::lock_guard guard(endpoint().lock);
    if (is_open() && lease_.held()) {
        if (is_attended(now) && !wants_thread()) return;  // it has come back since the look above
        const bool arrived = link_->receive();
        const bool work_was_left = arrived || blocked_ || context_.unflushed || owes_status();
        transmit();
        end_lease(work_was_left && sleepers_ == 0);
    }
    commons_.warden.release(ward_);
}

void Connection::settle_debts() noexcept {
    if (!lock_soon(endpoint().lock)) return;
    if (is_open() && lease_.held()) end_lease(false);
    endpoint().lock.unlock();
}

// ---- Pollers and sleepers

void Connection::credit_polls(uint32_t polls) noexcept {
    if (lease_.held()) return;
    const std::unique_lock guard(endpoint().lock, std::try_to_lock);
    // The spin before each of an idle program's waits must not start the warden (guarantee 9).
    if (guard && !(has_slept_ && traffic_ == traffic_at_sleep_))
        earn_lease(polls * Lease::per_poll);
}

void Connection::dismiss(Source::Place& place) noexcept {
    const std::unique_lock guard(endpoint().lock, std::try_to_lock);
    if (!guard || place.watched || (is_open() && has_output_)) return;
    if (is_open() && lease_.held()) end_lease(false);
    place.source->remove_locked(place);
    lane_ = Lane::general;
}

bool Connection::begin_sleep(EventQueue& held, Source::Place& place, pollfd* descriptor) noexcept {
    const std::lock_guard guard(endpoint().lock);
    has_slept_ = true;
    if (std::exchange(traffic_at_sleep_, traffic_) != traffic_) earn_lease(Lease::per_sleep);
    if (!is_open() || !lease_.held()) return false;

    context_.held = &held;
    conclude(Haste::none);
    // Work that is there already goes to the thread too, but the poll that follows gets it first.
    const bool watch = is_open() && descriptor != nullptr && link_->arm(blocked_);
    if (watch) {
        ++sleepers_;
        choose_lane();
        place.watched = true;
        *descriptor = {link_->descriptor(), static_cast<short>(link_->events(blocked_)), 0};
    } else if (is_open()) {
        end_lease(false);
    }
    context_.held = nullptr;
    return watch;
}

void Connection::end_sleep(Source::Place& place, uint32_t events) noexcept {
    const std::lock_guard guard(endpoint().lock);
    --sleepers_;
    place.watched = false;
    if (!is_open()) return;
    if (!lease_.held()) return;  // the thread is watching the descriptor too
    if (events != 0) link_->on_ready(events);
    if (!is_open()) return;
    if (sleepers_ == 0) {
        link_->disarm();
    } else if (events != 0) {
        end_lease(false);  // the wake-up that we took may have been the other sleeper's
    }
}

}  // namespace dapple::soft
