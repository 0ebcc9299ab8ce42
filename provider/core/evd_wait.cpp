// dat_evd_wait: poll for a while, then sleep on the transport's own descriptors, so that the waiter
// processes completions itself and needs no handoff from another thread.
#include <sched.h>

#include <optional>

#include "provider/core/evd_take.hpp"

namespace dapple {

// One blocked wait. It holds the EVD's lock except while it pauses or sleeps, and restores the
// EVD's state even if the thread is cancelled.
class Evd::Waiting : dapple::NonCopyable {
public:
    Waiting(Evd& evd, std::unique_lock<BiasedLock>& guard, uint32_t threshold) noexcept
        : evd_(evd), guard_(guard), threshold_(threshold), seen_(evd.notifications()) {
        evd_.set_waiting(true);
    }

    ~Waiting() {
        const bool cancelled = !guard_;
        if (cancelled) {
            guard_.lock();
            end_sleep();
        }
        evd_.set_waiting(false);
        if (cancelled) evd_.update_cno();
    }

    DAT_RETURN run(Clock::time_point deadline) {
        if (const auto outcome = spin(deadline)) return *outcome;
        const Sleeper sleeper(evd_.ia().wake_pool());
        for (;;) {
            if (const auto outcome = sleep(sleeper, deadline)) return *outcome;
        }
    }

private:
    using Outcome = std::optional<DAT_RETURN>;

    // Polls once. Only an event that notifies ends a wait that has begun.
    Outcome poll_once() noexcept {
        yield_ = evd_.poll();
        const bool notified = std::exchange(seen_, evd_.notifications()) != evd_.notifications();
        if (const DAT_RETURN refused = evd_.wait_error()) return refused;
        if (notified && evd_.size() >= threshold_) return DAT_SUCCESS;
        return std::nullopt;
    }

    // A spin that finds nothing keeps the processor from a peer that may need it, so each such spin
    // halves the next. Every so often a full-length spin tests whether spinning pays again.
    Outcome spin(Clock::time_point deadline) noexcept {
        constexpr uint32_t polls_per_clock_read = 8;
        constexpr uint32_t failures_per_probe = 32;
        const Clock::duration longest = evd_.ia().settings().wait_spin;
        const Clock::time_point end = std::min(deadline, Clock::now() + evd_.spin_);
        while (evd_.source() != nullptr && Clock::now() < end) {
            for (uint32_t i = 0; i < polls_per_clock_read; ++i) {
                evd_.lock().unlock();
                if (yield_) sched_yield();
                evd_.lock().lock_last();
                if (const Outcome outcome = poll_once()) {
                    evd_.spin_ = longest;
                    return outcome;
                }
            }
        }
        evd_.spin_ = ++evd_.failed_spins_ % failures_per_probe == 0 ? longest : evd_.spin_ / 2;
        return std::nullopt;
    }

    Outcome sleep(const Sleeper& sleeper, Clock::time_point deadline) {
        begin_sleep(sleeper);
        if (const Outcome outcome = poll_once()) {
            end_sleep();
            return outcome;
        }
        evd_.counters.add(DispatcherCounter::waits_blocked);
        guard_.unlock();
        const Sleeper::Outcome how =
            sleeper.sleep(std::span(descriptors_).first(1 + watched_), deadline);
        guard_.lock();
        end_sleep();

        if (const Outcome outcome = poll_once()) {
            evd_.counters.add(DispatcherCounter::waits_woken);
            return outcome;
        }
        if (how == Sleeper::Outcome::expired) {
            // Events that do not notify count towards the threshold once the time is up.
            if (evd_.size() >= threshold_) return DAT_SUCCESS;
            return evd_.wait_code(DAT_TIMEOUT_EXPIRED);
        }
        if (how == Sleeper::Outcome::interrupted) return evd_.wait_code(DAT_INTERRUPTED_CALL);
        return std::nullopt;
    }

    // The poll that follows this finds whatever was pushed before notification was armed.
    void begin_sleep(const Sleeper& sleeper) noexcept {
        evd_.sleeper_ = sleeper.wake_fd();
        evd_.arm_notify(true);
        if (evd_.source() == nullptr) return;
        watched_ = evd_.source()->prepare_sleep(std::span(descriptors_).subspan(1));
        for (size_t i = 1; i <= watched_; ++i) descriptors_[i].revents = 0;
    }

    void end_sleep() noexcept {
        evd_.sleeper_ = -1;
        evd_.arm_notify(evd_.cno_ != nullptr);
        if (evd_.source() == nullptr) return;
        evd_.source()->finish_sleep(std::span(descriptors_).subspan(1, watched_));
    }

    Evd& evd_;
    std::unique_lock<BiasedLock>& guard_;
    const uint32_t threshold_;
    uint64_t seen_;
    bool yield_ = false;
    size_t watched_ = 0;
    std::array<pollfd, 1 + CompletionSource::max_sleep_descriptors> descriptors_;
};

DAT_RETURN Evd::wait(DAT_TIMEOUT timeout, uint32_t threshold, DAT_EVENT& event, DAT_COUNT& more) {
    lock().lock_last();
    std::unique_lock guard(lock(), std::adopt_lock);
    if (waiting_) return error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
    if (const DAT_RETURN refused = wait_error()) return refused;
    counters.add(DispatcherCounter::waits);
    lock().note_use();

    DAT_RETURN outcome = DAT_SUCCESS;
    merge_pushed();
    const bool yield = size() < threshold && poll();
    if (size() < threshold) {
        outcome = timeout == 0 ? wait_code(DAT_TIMEOUT_EXPIRED)
                               : Waiting(*this, guard, threshold).run(deadline_after(timeout));
    }
    if (outcome == DAT_SUCCESS) take(event);
    more = static_cast<DAT_COUNT>(size());
    if (cno_ != nullptr) update_cno();
    guard.unlock();
    if (yield && timeout == 0) sched_yield();
    return outcome;
}

void Evd::set_waiting(bool waiting) noexcept {
    waiting_ = waiting;
    update_fast_path();
}

DAT_RETURN Evd::wait_error() const noexcept {
    if (shut_down_) return error(DAT_ABORT);
    if (!waitable_) return error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE);
    return DAT_SUCCESS;
}

// Programs compare with uDAPL 2.1.10's codes, which lack the error class on this kind of EVD.
DAT_RETURN Evd::wait_code(DAT_RETURN_TYPE code) const noexcept {
    return takes(DAT_EVD_DTO_FLAG) && cno_ == nullptr ? bare(code) : error(code);
}

void Evd::interrupt_sleep() noexcept { Sleeper::wake(sleeper_.exchange(-1)); }

bool Evd::has_waiter() noexcept {
    // The lock is needed because releasing it is a waiter's last access to this object.
    const auto guard = wait_for_lock(ia().reactor, lock());
    return waiting_;
}

void Evd::set_waitable(bool waitable) noexcept {
    {
        const auto guard = wait_for_lock(ia().reactor, lock());
        waitable_ = waitable;
    }
    if (!waitable) evict_waiter();
}

void Evd::shut_down() noexcept {
    {
        const auto guard = wait_for_lock(ia().reactor, lock());
        shut_down_ = true;
    }
    evict_waiter();
}

// Returns only when the waiter has left, since the caller may make the EVD waitable again straight
// afterwards.
void Evd::evict_waiter() noexcept {
    interrupt_sleep();
    wait_until(ia().reactor, [this] { return !has_waiter(); });
}

}  // namespace dapple
