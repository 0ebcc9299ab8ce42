// The scheduler's predictions. The times here are made up, and lie far to one side of any sensible
// threshold, so that tuning a constant fails no test.
#include "provider/soft/progress/policy.hpp"

#include <vector>

#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;
using soft::DelayedAck;
using soft::EventStream;
using soft::PollingEvidence;
using soft::StallTimer;
using soft::StreamDetector;
using soft::YieldPolicy;

constexpr Clock::time_point start = Clock::time_point() + 1h;

// Repeats `step` until it returns true, and returns how often it ran.
template <typename Step>
int steps_until(Step&& step, Where where = {}) {
    for (int count = 1; count <= 1'000'000; ++count) {
        if (step()) return count;
    }
    fail("it never happened", where);
}

// ---- PollingEvidence

int arrivals_to_suffice(PollingEvidence& evidence) {
    return steps_until([&] {
        evidence.note_arrival_by_poll(0);
        return evidence.suffices();
    });
}

DAPPLE_TEST(a_few_arrivals_by_poll_suffice_and_one_does_not) {
    PollingEvidence evidence;
    CHECK(!evidence.suffices());
    const int needed = arrivals_to_suffice(evidence);
    CHECK(needed > 1 && needed <= 16);
}

DAPPLE_TEST(other_arrivals_count_if_the_consumer_was_waiting_even_as_its_polls_wrap) {
    PollingEvidence evidence;
    uint32_t polls = UINT32_MAX - 150;
    evidence.note_sleep(polls);
    CHECK_AT_MOST(16, steps_until([&] {
                      evidence.note_other_arrivals(1, polls += 100);
                      return evidence.suffices();
                  }));
}

DAPPLE_TEST(a_consumer_that_only_drains_its_evd_is_not_polling) {
    PollingEvidence evidence;
    for (uint32_t polls = 1; polls < 100; ++polls) {
        evidence.note_other_arrivals(1, polls);
        CHECK(!evidence.suffices());
    }
}

DAPPLE_TEST(polls_before_a_sleep_are_no_evidence) {
    PollingEvidence evidence;
    for (uint32_t polls = 100; polls < 10'000; polls += 100) {
        evidence.note_sleep(polls);
        evidence.note_other_arrivals(1, polls);
        CHECK(!evidence.suffices());
    }
}

DAPPLE_TEST(a_lapse_costs_more_if_work_was_left_but_never_more_than_the_first_time) {
    PollingEvidence evidence;
    const int at_first = arrivals_to_suffice(evidence);
    for (int round = 0; round < 20; ++round) {
        evidence.note_lapse(false);
        CHECK(!evidence.suffices());
        const int harmless = arrivals_to_suffice(evidence);
        evidence.note_lapse(true);
        const int harmful = arrivals_to_suffice(evidence);
        CHECK(harmless < harmful && harmful <= at_first);
    }
}

// ---- StreamDetector

int posts_to_establish(StreamDetector& stream) {
    return steps_until([&] {
        stream.note_post(100ns, true, false);
        return stream.is_established();
    });
}

DAPPLE_TEST(a_stream_is_established_only_after_a_burst) {
    StreamDetector stream;
    const int needed = posts_to_establish(stream);
    CHECK(needed > 3 && needed <= 64);
    stream.reset();
    CHECK_EQUAL(needed, posts_to_establish(stream));
}

DAPPLE_TEST(a_ping_pong_and_slow_posts_are_no_streams) {
    StreamDetector ping_pong;
    StreamDetector slow;
    for (int post = 0; post < 200; ++post) {
        ping_pong.note_post(100ns, false, true);
        slow.note_post(10ms, true, false);
        CHECK(!ping_pong.is_established() && !slow.is_established());
    }
}

DAPPLE_TEST(a_stream_survives_a_wait_for_its_window_but_not_a_ping_pong) {
    StreamDetector stream;
    posts_to_establish(stream);
    stream.note_post(300us, false, true);
    CHECK(stream.is_established());
    stream.note_post(100ns, false, true);
    CHECK(!stream.is_established());
}

DAPPLE_TEST(a_stream_ends_when_its_sender_goes_away_to_compute) {
    StreamDetector stream;
    posts_to_establish(stream);
    stream.note_post(10ms, true, false);
    CHECK(!stream.is_established());
}

// ---- DelayedAck

int replies_to_delay(DelayedAck& ack) {
    return steps_until([&] {
        ack.note_request();
        ack.note_post(1us);
        return ack.may_delay();
    });
}

DAPPLE_TEST(only_prompt_replies_let_an_acknowledgement_wait) {
    DelayedAck ack;
    for (int post = 0; post < 100; ++post) ack.note_post(1us);
    CHECK(!ack.may_delay());
    CHECK_AT_MOST(16, replies_to_delay(ack));
    ack.note_request();
    ack.note_post(10ms);
    CHECK(!ack.may_delay());
}

DAPPLE_TEST(a_nudge_ends_the_delays_and_a_timeout_also_makes_them_harder_to_resume) {
    DelayedAck ack;
    const int at_first = replies_to_delay(ack);
    ack.note_nudge();
    CHECK(!ack.may_delay());
    CHECK_EQUAL(at_first, replies_to_delay(ack));
    ack.note_timeout();
    CHECK(!ack.may_delay());
    CHECK(replies_to_delay(ack) > at_first);

    for (int timeout = 0; timeout < 100; ++timeout) ack.note_timeout();
    CHECK(!ack.may_delay());
    CHECK_AT_MOST(100'000, replies_to_delay(ack));
}

// ---- PostRun

int posts_until_a_poll(uint32_t length, bool overlapped) {
    soft::PostRun run;
    for (int posts = 1; posts <= 1000; ++posts) {
        if (run.is_due_to_poll(length, overlapped)) return posts;
    }
    return 0;
}

DAPPLE_TEST(a_run_of_posts_polls_sooner_the_longer_they_are) {
    CHECK_EQUAL(64, posts_until_a_poll(8, true));
    CHECK_EQUAL(4, posts_until_a_poll(16 * 1024, true));
    CHECK_EQUAL(1, posts_until_a_poll(64 * 1024, false));
    CHECK_EQUAL(1, posts_until_a_poll(UINT32_MAX, true));
}

DAPPLE_TEST(short_posts_that_each_complete_never_poll) {
    CHECK_EQUAL(0, posts_until_a_poll(4096, false));
}

// ---- EventStream

DAPPLE_TEST(replies_to_a_backlog_are_a_stream_until_they_come_alone) {
    EventStream stream;
    uint32_t events = 100;
    CHECK_EQUAL(StreamDetector::longest_burst + 1, steps_until([&] {
                    --events;
                    stream.note({events, events, 1, true});
                    return stream.is_established();
                }));
    // As many arrive during each post as the consumer takes between two.
    for (int i = 0; i < 100; ++i) stream.note({events - 1, events, 1, true});
    CHECK(stream.is_established());

    uint32_t polls = 1;
    CHECK_AT_MOST(StreamDetector::longest_burst, steps_until([&] {
                      stream.note({0, 0, ++polls, false});
                      return !stream.is_established();
                  }));
}

DAPPLE_TEST(events_that_the_consumer_leaves_in_its_evd_are_no_stream) {
    EventStream stream;
    for (uint32_t events = 1; events < 100; ++events) {
        stream.note({events, events + 1, 1, true});
        CHECK(!stream.is_established());
    }
}

// ---- StallTimer

// Returns the times, within 100 ms, at which the timer expires for a peer that makes no progress.
std::vector<Clock::duration> expiries_of(StallTimer& timer, Clock::duration reaction_time) {
    std::vector<Clock::duration> expiries;
    for (Clock::duration time{}; time < 100ms; time += 1us) {
        if (timer.expires(7, start + time, reaction_time)) expiries.push_back(time);
    }
    return expiries;
}

DAPPLE_TEST(a_stalled_peer_is_nudged_after_its_reaction_time_and_then_ever_more_rarely) {
    StallTimer timer;
    const std::vector<Clock::duration> expiries = expiries_of(timer, 5us);
    CHECK(expiries.size() >= 3 && expiries.size() <= 20);
    CHECK(expiries[0] >= 5us && expiries[0] <= 10us && expiries.back() > 50ms);
    for (size_t i = 2; i < expiries.size(); ++i) {
        CHECK(expiries[i] - expiries[i - 1] > expiries[i - 1] - expiries[i - 2]);
    }
    CHECK(timer.has_expired_for(7) && !timer.has_expired_for(8));

    timer.reset();
    CHECK(!timer.has_expired_for(7));
    CHECK(expiries == expiries_of(timer, 5us));
}

DAPPLE_TEST(the_time_that_a_nudge_takes_to_send_does_not_bring_on_the_next) {
    StallTimer timer;
    CHECK(!timer.expires(7, start, 10us));
    CHECK(timer.expires(7, start + 10us, 10us));
    CHECK(!timer.expires(7, start + 50us, 10us));
    CHECK(timer.expires(7, start + 70us, 10us));
}

DAPPLE_TEST(a_peer_is_given_time_for_its_backlog_and_for_its_own_stream) {
    CHECK(soft::reaction_time(10us, {}, false) == 10us);
    CHECK(soft::reaction_time(10us, {.requests = 100}, false) > 20us);
    CHECK(soft::reaction_time(10us, {.requests = 1, .bytes = 100'000}, false) > 50us);
    CHECK(soft::reaction_time(10us, {}, true) > StreamDetector::longest_hold);
}

DAPPLE_TEST(a_distant_peer_is_nudged_too) {
    StallTimer timer;
    CHECK(!expiries_of(timer, 30ms).empty());
}

DAPPLE_TEST(a_postponement_delays_a_nudge_but_does_not_restart_its_wait) {
    StallTimer timer;
    CHECK(!timer.expires(7, start, 5ms));
    timer.postpone(start + 6ms);
    CHECK(!timer.expires(7, start + 5ms, 5ms));
    CHECK(timer.expires(7, start + 6ms, 5ms));
}

DAPPLE_TEST(a_peer_that_makes_progress_is_not_nudged) {
    StallTimer timer;
    for (int look = 0; look < 1000; ++look) {
        CHECK(!timer.expires(look / 3, start + look * 1us, 5us));
    }
}

// ---- YieldPolicy

// A consumer that asks for advice every 2 us.
class Spinner {
public:
    Spinner() { policy_.note_wake_up(now_); }

    bool tick(uint32_t arrivals = 0, Clock::duration interval = 2us) {
        return policy_.advises_yield(now_ += interval, interval, arrivals);
    }
    Clock::duration time_to_advice() {
        return 2us * steps_until([&] { return tick(); });
    }
    // The yield returns after `time`, and the awaited message has then come.
    void yield_for(Clock::duration time) {
        policy_.note_yield();
        tick(1, time);
    }

private:
    YieldPolicy policy_;
    Clock::time_point now_ = start;
};

DAPPLE_TEST(a_consumer_whose_peer_answers_promptly_never_yields) {
    Spinner spinner;
    for (int tick = 0; tick < 100'000; ++tick) CHECK(!spinner.tick(tick % 5 == 0 ? 1 : 0));
}

DAPPLE_TEST(a_consumer_that_computes_between_polls_never_yields) {
    Spinner spinner;
    for (int tick = 0; tick < 1000; ++tick) CHECK(!spinner.tick(0, 5ms));
}

DAPPLE_TEST(yields_come_at_once_while_they_help_and_late_when_they_do_not) {
    for (const Clock::duration useless : {Clock::duration(200ns), Clock::duration(20ms)}) {
        Spinner spinner;
        CHECK(spinner.time_to_advice() > 50us);
        spinner.yield_for(30us);
        CHECK(spinner.time_to_advice() < 10us);

        for (int round = 0; round < 30; ++round) {
            spinner.yield_for(useless);
            spinner.time_to_advice();
        }
        spinner.yield_for(useless);
        CHECK(spinner.time_to_advice() > 50us);
    }
}

}  // namespace
}  // namespace dapple::test
