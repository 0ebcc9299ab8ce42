/* One direction of a shared-memory connection (guarantee 1): a writer, and at the other end a
 * consumer that polls, sleeps or walks away, and the progress thread. It follows ShmLink and
 * connection_progress.cpp. A store waits in a buffer until a fence, or until memory takes it.
 *
 * No record may be left unread, and only a poller's lease may leave one to the warden's round.
 */
/* must-fail: -DNO_WRITER_FENCE */
/* must-fail: -DNO_READER_FENCE */
/* must-fail: -DNO_RECHECK */
/* must-fail: -DNO_WARDEN */
/* must-fail: -DSLEEPER_KEEPS_LEASE */

#define RECORDS 2
#define CONSUMER_TURNS 3

mtype = { wake_for_input, polling, cleared, nothing };

/* Shared memory, and the store that each side has yet to make visible there. */
byte published;
byte written;
mtype attention = wake_for_input;
mtype buffered_attention = nothing;

byte wake_ups; /* in the socket */
bool writer_done;

/* The reading side. */
bool locked;
byte taken;
bool leased;
bool watched;  /* by a sleeper */
bool timer;
bool consumer_idle;
bool thread_idle = true;

inline lock() { atomic { !locked -> locked = true } }
inline unlock() { locked = false }

inline wake_if_asked() {
    if
    :: attention == wake_for_input ->
        /* An atomic exchange, which is a fence too. */
        atomic { published = written; asked = (attention == wake_for_input) ;
                 attention = (asked -> cleared : attention) }
        atomic { wake_ups = wake_ups + asked; asked = false }
    :: else
    fi
}

inline flush() {
#ifndef NO_WRITER_FENCE
    published == written;
#endif
    wake_if_asked()
}

inline set_attention(value) { atomic { buffered_attention == nothing -> buffered_attention = value } }

/* Leaves `quiet` false if there is input that no wake-up will announce. */
inline arm() {
    set_attention(wake_for_input);
#ifndef NO_READER_FENCE
    buffered_attention == nothing;
#endif
#ifdef NO_RECHECK
    quiet = true
#else
    quiet = (taken == published)
#endif
}

inline arm_for_thread() { arm(); atomic { timer = timer || !quiet; quiet = false } }
inline end_lease() { leased = false; arm_for_thread() }

/* A bounded amount, so some may be left. */
inline receive() { atomic { if :: taken < published -> taken++ :: else fi } }
inline read_socket() { atomic { if :: wake_ups > 0 -> wake_ups-- :: else fi } }

inline poll() {
    lock();
    receive();
    if
    :: !leased -> leased = true; if :: !watched -> set_attention(polling) :: else fi
    :: skip
    fi;
    unlock()
}

active proctype memory() {
end:
    do
    :: atomic { published != written -> published = written }
    :: atomic { buffered_attention != nothing ->
                attention = buffered_attention; buffered_attention = nothing }
    od
}

active proctype writer() {
    bool asked;
    do
    :: written < RECORDS ->
        written++;
        wake_if_asked();
        if :: flush() :: written < RECORDS /* a stream shares one fence */ fi
    :: else -> break
    od;
    writer_done = true
}

active proctype consumer() {
    bool quiet;
    bool readable;
    byte turns;
    do
    :: turns < CONSUMER_TURNS -> turns++; poll()
    :: turns < CONSUMER_TURNS ->
        turns++;
        lock();
        if
        :: leased -> arm(); if :: quiet -> watched = true; quiet = false :: else -> end_lease() fi
        :: else
        fi;
        unlock();
        if :: poll() :: skip /* the lock was busy */ fi;

        /* Its sleep may end at any time, for a deadline or another connection's event. */
        consumer_idle = true;
        atomic { consumer_idle = false; readable = watched && wake_ups > 0 }

        lock();
        if
        :: watched && leased ->
            if :: readable -> read_socket() :: else fi;
            set_attention(polling)
        :: else
        fi;
        atomic { watched = false; readable = false }
        unlock()
    :: break /* to spin on memory */
    od;
    consumer_idle = true
}

inline serve() {
    receive();
#ifndef SLEEPER_KEEPS_LEASE
    if :: watched && leased -> end_lease() :: else fi;
#endif
    if :: !leased -> arm_for_thread() :: else fi
}

active proctype thread() {
    bool quiet;
end:
    do
    :: atomic { !leased && wake_ups > 0 -> thread_idle = false }
        lock(); read_socket(); serve(); unlock();
        thread_idle = true
    :: atomic { timer -> timer = false; thread_idle = false }
        lock(); serve(); unlock();
        thread_idle = true
#ifndef NO_WARDEN
    :: atomic { leased -> thread_idle = false }
        lock();
        if :: leased -> receive(); end_lease() :: else fi;
        unlock();
        thread_idle = true
#endif
    od
}

#define SETTLED (writer_done && published == written && buffered_attention == nothing)
#define IDLE (consumer_idle && thread_idle && !timer)

active proctype judge() {
    if
    :: atomic { SETTLED && IDLE && wake_ups == 0 && (watched || !leased) -> assert(taken == RECORDS) }
    :: atomic { timeout -> assert(taken == RECORDS) }
    fi
}
