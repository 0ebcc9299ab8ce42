/* Driver and ShmLink: the hand-overs of one direction of a connection. The target's consumer polls,
 * sleeps or leaves, beside a progress thread and the watchdog. The initiator posts, and then polls,
 * sleeps or leaves. It escalates by a nudge, or by a retraction (retraction.pml).
 *
 * Without the watchdog, all is delivered unless both programs have left after a stream, and an
 * initiator that stays gets its completions (guarantee 10). With it, all is delivered (guarantee
 * 1). A record waits in the initiator's store buffer until a fence, or until memory takes it.
 */
/* must-fail: -DNO_WRITER_FENCE */
/* must-fail: -DARMS_WITHOUT_LOOKING */
/* must-fail: -DPOLLS_WITHOUT_LOOKING */
/* must-fail: -DHOLDS_ACKS_FROM_A_SLEEPER */
/* must-fail: -DNO_WATCHDOG */

#define RECORDS 2
#define MAX(a, b) ((a) > (b) -> (a) : (b))

mtype = { for_input, polling, cleared };
mtype = { undecided, polls, sleeps, has_left };

/* The segment and the socket. */
byte written;
byte published;
mtype wake_state = for_input;
byte consumed;
byte ack_published; /* for probe() */
byte ack_sent;      /* in a status, which wakes the initiator */
bool has_wake_up;

/* What each program does from now on. The target can see that the initiator sleeps. */
mtype initiator_program = undecided;
mtype target_program = undecided;

byte placed;    /* by the initiator, after a retraction */
byte completed; /* as a sleeping initiator last saw it */
bool ends_a_stream;
bool polling_mode;
bool watchdog_runs;

#define KNOWN_DONE MAX(placed, ack_published)
#define IS_STALLED (consumed != written && wake_state == polling)

active proctype memory() {
end:
    do
    :: atomic { published != written -> published = written }
    od
}

/* An atomic operation on wake_state is a fence too. */
inline change_wake_state(from, to, wakes) {
    d_step {
        published = written;
        changed = wake_state == from;
        wake_state = (changed -> to : wake_state)
    }
    d_step { has_wake_up = has_wake_up || (changed && wakes); changed = false }
}

active proctype initiator() {
    bool changed;
end:
    do
    :: d_step {
            written < RECORDS && (initiator_program == undecided || initiator_program == sleeps) ->
            written++;
            ends_a_stream = false
        }
        if
        :: wake_state == polling /* the fast path puts off the fence */
#ifdef NO_WRITER_FENCE
        :: skip
#else
        :: published == written
#endif
        fi;
        if :: wake_state == for_input -> change_wake_state(for_input, cleared, true) :: else fi;
        if
        :: initiator_program == sleeps -> goto check_for_sleeper
        :: initiator_program != sleeps && IS_STALLED -> goto escalate /* in await_pickup() */
        :: initiator_program != sleeps && !IS_STALLED
        :: initiator_program != sleeps && written > 1 -> ends_a_stream = true
        fi
    :: atomic { initiator_program == undecided -> initiator_program = has_left }
    :: atomic { initiator_program == undecided -> initiator_program = polls }
    :: atomic { initiator_program == undecided -> initiator_program = sleeps }
check_for_sleeper:
        /* A sleeper cannot probe again, so it escalates for an acknowledgement too. */
        atomic { published == written -> completed = KNOWN_DONE }
        if :: completed != written && wake_state == polling -> goto escalate :: else fi
    :: initiator_program == polls && KNOWN_DONE != written && IS_STALLED ->
escalate:
        if
        :: change_wake_state(polling, cleared, true)
        :: d_step { consumed <= KNOWN_DONE -> published = written; placed = written }
            change_wake_state(polling, for_input, false)
        fi
    od
}

#define IS_POLLED (polling_mode && !has_sleeper)

inline end_turn(may_hold) {
    d_step { ack_published = consumed; ack_sent = (may_hold && IS_POLLED -> ack_sent : consumed) }
}

/* Every turn is under the endpoint's lock, so one process takes them all. Each chooses a mode and
 * its steps, which then follow one by one.
 */
active proctype target() {
    bool is_asleep, has_sleeper, was_polling, task_due, task_woken;
    bool drains, receives, holds, watches;
end:
    do
    :: atomic {
            if
            :: target_program == undecided && !is_asleep ->
                if
                :: target_program = polls
                :: target_program = sleeps
                :: target_program = has_left
                fi
            /* Driver::poll() and tick(). A consumer that goes on polling holds nothing for long. */
            :: target_program == undecided ->
                receives = true;
                holds = true;
                if
                :: !is_asleep -> polling_mode = true; watches = wake_state != polling
                :: skip
                fi
            :: target_program == polls && (consumed != published || ack_sent != consumed) ->
                receives = true
            /* begin_sleep(). A connection that is not busy stays with the thread. */
            :: !is_asleep && (target_program == undecided || target_program == sleeps) ->
                is_asleep = true;
                if
                :: polling_mode = true; has_sleeper = true; watches = true
                :: !polling_mode
                fi
            /* end_sleep() */
            :: is_asleep && (target_program == undecided || (has_sleeper && has_wake_up)) ->
                watches = has_sleeper && polling_mode;
                if :: drains = watches && has_wake_up :: target_program == undecided fi;
                is_asleep = false;
                has_sleeper = false
            /* A thread has its event some time before it has the lock. */
            :: has_wake_up && !task_woken && !(polling_mode && has_sleeper) -> task_woken = true
            /* serve(). A consumer that has only just left still counts as present. */
            :: task_woken || task_due ->
                drains = task_woken;
                task_woken = false;
                task_due = false;
                receives = true;
                watches = true;
                if :: polling_mode = !is_asleep :: polling_mode = false fi
#ifndef NO_WATCHDOG
            :: watchdog_runs && polling_mode -> polling_mode = false; watches = true
#endif
            fi
        }

        d_step { has_wake_up = has_wake_up && !drains; drains = false }
        /* It takes a bounded amount, so some may be left. */
        d_step { consumed = consumed + (receives && consumed < published); receives = false }
        end_turn(holds);
        holds = false;

watch:
        if
        :: !watches
        :: d_step { watches && IS_POLLED -> wake_state = polling; was_polling = true }
#ifndef POLLS_WITHOUT_LOOKING
            /* The initiator does not escalate for what it pushed before it could see that. */
            consumed = published;
#endif
#ifdef HOLDS_ACKS_FROM_A_SLEEPER
            end_turn(true)
#else
            end_turn(initiator_program != sleeps)
#endif
        :: d_step { watches && !IS_POLLED -> wake_state = for_input }
            /* After polling mode, the look lasts longer than a store stays in a buffer. */
            atomic { !was_polling || published == written -> was_polling = false }
#ifndef ARMS_WITHOUT_LOOKING
            if
            :: d_step {
                    consumed != published && polling_mode ->
                    polling_mode = false;
                    has_sleeper = false
                }
                goto watch
            :: d_step { consumed != published && !polling_mode -> task_due = true }
            :: consumed == published
            fi
#endif
        fi;
        watches = false
    od
}

#define ALL_DELIVERED (MAX(placed, consumed) == written)
#define BOTH_HAVE_LEFT (initiator_program == has_left && target_program == has_left)
#define AWAITS_COMPLETION                                     \
    ((initiator_program == polls && KNOWN_DONE != written) || \
     (initiator_program == sleeps && MAX(MAX(completed, placed), ack_sent) != written))

/* The watchdog's first round comes at any time, or only when nothing else can happen. */
active proctype judge() {
    if
    :: skip;
        atomic {
            timeout ->
            assert(!AWAITS_COMPLETION);
            assert(ALL_DELIVERED || (BOTH_HAVE_LEFT && ends_a_stream && polling_mode));
            watchdog_runs = true
        }
    :: watchdog_runs = true
    fi;
    atomic { timeout -> assert(ALL_DELIVERED && ack_sent == consumed) }
}
