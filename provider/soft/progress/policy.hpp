// The predictions by which a connection is scheduled. Each is pure bookkeeping on what its caller
// observes. A wrong one costs microseconds, because whoever is left waiting escalates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/relaxed.hpp"
#include "provider/soft/frame.hpp"

namespace dapple::soft {

// A consumer that has polled this many times in vain is waiting, and not merely draining its EVD.
inline constexpr uint32_t polls_of_a_wait = 3;

// Predicts that the consumer's polls will take the next arrival, if they met the last few.
class PollingEvidence {
public:
    bool suffices() const noexcept { return score_ >= enough; }

    // `polls` counts the consumer's polls since the connection began.
    void note_arrival_by_poll(uint32_t polls) noexcept {
        polls_at_arrival_ = polls;
        score_ = std::min(score_ + 1, enough);
    }
    // A progress thread or the peer placed these arrivals. They count if the consumer was waiting.
    void note_other_arrivals(uint32_t count, uint32_t polls) noexcept {
        const bool met =
            (polls - std::exchange(polls_at_arrival_, polls)) / polls_of_a_wait >= count;
        score_ = met ? std::min(score_ + count, enough) : 0;
    }
    // The polls so far say nothing about the next arrival, as the consumer has gone to sleep.
    void note_sleep(uint32_t polls) noexcept { polls_at_arrival_ = polls; }
    // The consumer has stopped polling. If nothing was kept waiting, one more arrival will do.
    void note_lapse(bool work_was_left) noexcept { score_ = work_was_left ? 0 : enough - 1; }

private:
    static constexpr uint32_t enough = 4;

    uint32_t score_ = 0;
    uint32_t polls_at_arrival_ = 0;
};

// Predicts that another post will follow at once, so that this one's output can wait for it.
class StreamDetector {
public:
    // The first posts of a burst are never held back.
    static constexpr uint32_t longest_burst = 8;
    // Beyond this gap, sharing a system call saves less than it delays.
    static constexpr auto longest_gap = std::chrono::microseconds(10);
    // A stream's output is sent at least this often, so that the peer works on one batch while the
    // next is posted.
    static constexpr uint32_t most_posts_held = 128;
    static constexpr auto longest_hold = std::chrono::microseconds(50);

    bool is_established() const noexcept { return length_ > longest_burst; }

    // `gap` is the time since the last post returned. `overlapped` says that an earlier request is
    // unacknowledged, and `waited` that the consumer has waited on its EVD since the last post. A
    // stream survives its sender's wait for a window to complete, but not two lone posts in a row.
    void note_post(Clock::duration gap, bool overlapped, bool waited) noexcept {
        const bool resumes = is_established() && waited && previous_overlapped_;
        const bool continues = gap < longest_gap && (overlapped || previous_overlapped_);
        length_ = resumes || continues ? std::min(length_ + 1, longest_burst + 1) : 1;
        previous_overlapped_ = overlapped;
    }
    void reset() noexcept { length_ = 0; }

private:
    uint32_t length_ = 0;
    bool previous_overlapped_ = false;
};

// Predicts that a consumer which has events to take will call again at once, as a server of several
// busy connections does. Its replies are then one stream, though each starts an exchange. Threads
// may share one, since a lost update only delays a prediction.
class EventStream {
public:
    bool is_established() const noexcept { return score_ > StreamDetector::longest_burst; }

    struct Post {
        uint32_t events_before;  // in the EVD
        uint32_t events_after;
        uint32_t polls;   // how often the EVD has been polled
        bool overlapped;  // the EVD had events while the peer had yet to take the request
    };
    void note(const Post& post) noexcept {
        constexpr uint32_t highest_score = 2 * StreamDetector::longest_burst;
        // A dequeue polls only once it has taken every event.
        const bool has_dequeued = post.events_before < events_ || post.polls != polls_;
        score_ = post.overlapped && has_dequeued ? std::min(score_ + 1, highest_score)
                                                 : std::max<uint32_t>(score_, 1) - 1;
        events_ = post.events_after;
        polls_ = post.polls;
    }

private:
    Relaxed<uint32_t> score_{0};
    Relaxed<uint32_t> events_{0};
    Relaxed<uint32_t> polls_{0};
};

// Says when a post is to take its connection's input, as a poll does. A long run of posts would
// otherwise keep the peer waiting, and a look after so much work adds little to it.
class PostRun {
public:
    // `overlapped` says that an earlier request is unacknowledged.
    bool is_due_to_poll(uint32_t length, bool overlapped) noexcept {
        constexpr uint64_t work_per_post = 1024;
        constexpr uint64_t work_per_poll = 64 * 1024;
        const uint64_t work = (overlapped ? work_ : 0) + work_per_post + length;
        work_ = work < work_per_poll ? static_cast<uint32_t>(work) : 0;
        return work_ == 0;
    }

private:
    uint32_t work_ = 0;  // counted in bytes
};

// Predicts that a consumer which does not poll will reply to a request at once, so that the reply
// can carry the acknowledgement. A progress thread that shares a spinning consumer's core is held
// back by the scheduler if it also sends one for every message.
class DelayedAck {
public:
    static constexpr auto longest_reply_time = std::chrono::microseconds(50);

    bool may_delay() const noexcept { return prompt_replies_ >= needed_; }

    void note_request() noexcept { awaits_reply_ = true; }
    // `since_request` is the time since the last note_request().
    void note_post(Clock::duration since_request) noexcept {
        if (!std::exchange(awaits_reply_, false)) return;
        prompt_replies_ =
            since_request < longest_reply_time ? std::min(prompt_replies_ + 1, needed_) : 0;
    }
    // The peer was waiting for the acknowledgement, and said so.
    void note_nudge() noexcept { prompt_replies_ = 0; }
    // No reply and no nudge came. The peer's nudges may not get through, and then each such miss
    // costs it a millisecond.
    void note_timeout() noexcept {
        constexpr uint32_t most_needed = 1024;
        prompt_replies_ = 0;
        needed_ = std::min(2 * needed_, most_needed);
    }

private:
    uint32_t prompt_replies_ = 0;
    uint32_t needed_ = 2;
    bool awaits_reply_ = false;
};

// How long a peer that polls may show no progress before it is taken to have stopped. `least` is
// the link's own time, and `backlog` is what the peer may be working through.
constexpr Clock::duration reaction_time(Clock::duration least, Backlog backlog, bool in_stream) {
    using namespace std::chrono_literals;
    // A stream's output is held back, and its input is taken in batches.
    return least + 250ns * backlog.requests + 1ns * (backlog.bytes / 2) +
           (in_stream ? StreamDetector::longest_hold : 0us);
}

// Says when a peer that shows no progress is to be nudged: after its reaction time, and then at
// doubling intervals. They never end, since a peer that has lost its CPU for a time may answer all
// the earlier ones at once, and only then stop polling.
class StallTimer {
public:
    void reset() noexcept { running_ = false; }
    void postpone(Clock::time_point until) noexcept { not_before_ = until; }
    bool has_expired_for(uint64_t progress) const noexcept {
        return running_ && progress == progress_ && expiries_ != 0;
    }

    bool expires(uint64_t progress, Clock::time_point now, Clock::duration reaction_time) noexcept {
        if (!std::exchange(running_, true) || progress != progress_) {
            progress_ = progress;
            since_ = now;
            expiries_ = 0;
        }
        // A nudge takes long to send, and the next interval begins after that.
        if (std::exchange(has_just_expired_, false)) since_ = now;
        const Clock::duration waited = now - since_;
        if (now < not_before_ || (waited.count() >> expiries_) < reaction_time.count())
            return false;
        ++expiries_;
        return has_just_expired_ = true;
    }

private:
    uint64_t progress_ = 0;
    Clock::time_point since_;
    Clock::time_point not_before_;
    uint8_t expiries_ = 0;
    bool running_ = false;
    bool has_just_expired_ = false;
};

// Says when a poll should yield the processor. A yield helps if whoever could answer is another
// poller that is waiting for a core, and costs a whole time slice if it runs an unrelated job.
class YieldPolicy {
public:
    // Called at intervals while the consumer polls. `arrivals` are those since the last call, which
    // was `interval` ago.
    bool advises_yield(Clock::time_point now, Clock::duration interval,
                       uint32_t arrivals) noexcept {
        using namespace std::chrono_literals;
        constexpr auto shortest_switch = 3us;
        constexpr auto longest_poller_turn = 1ms;
        constexpr auto longest_polling_gap = 50us;
        const bool yielded = std::exchange(yielded_, false);
        if (yielded) {
            // A yield that came back at once ran nobody, and a long one ran a job that never
            // yields.
            const bool helped = interval > shortest_switch && interval < longest_poller_turn;
            yield_after_ = helped ? 0us : std::min(yield_after_ * 2 + 1us, long_wait);
        }
        if (arrivals != 0) {
            if (std::exchange(wait_is_long_, false)) prompt_arrivals_ = 0;
            prompt_arrivals_ = std::min(prompt_arrivals_ + arrivals, usual_arrivals);
        }
        if (arrivals != 0 || yielded || interval > longest_polling_gap) idle_since_ = now;
        const Clock::duration idle = now - idle_since_;
        if (idle <= yield_after_) return false;
        if (yield_after_ < long_wait) return true;
        // One long wait among prompt ones is a peer that was preempted for a moment. Only waits
        // that are long time after time show that the two sides do not run together.
        wait_is_long_ = true;
        return prompt_arrivals_ < usual_arrivals || idle > 10ms;
    }
    void note_yield() noexcept { yielded_ = true; }
    void note_wake_up(Clock::time_point now) noexcept {
        idle_since_ = now;
        yielded_ = false;
    }

private:
    static constexpr Clock::duration long_wait = std::chrono::microseconds(200);
    static constexpr uint32_t usual_arrivals = 16;

    Clock::time_point idle_since_;
    Clock::duration yield_after_ = long_wait;
    uint32_t prompt_arrivals_ = usual_arrivals;  // since the last long wait
    bool wait_is_long_ = false;
    bool yielded_ = false;
};

}  // namespace dapple::soft
