/* BiasedLock: two threads that take turns as the bias owner, and one that only tries the lock. An
 * owner's stores to the marks wait in its store buffer until memory takes them, or membarrier(2)
 * does.
 */
/* must-fail: -DNO_MEMBARRIER */
/* must-fail: -DNO_SECOND_CHECK */
/* must-fail: -DTRUSTS_A_REVOKED_BIAS */
/* must-fail: -DONE_MARK_FOR_ALL */

#define TURNS 3
#define NOBODY 2
#ifdef ONE_MARK_FOR_ALL
#define MARK 1
#else
#define MARK (1 << me)
#endif

mtype = { set_own, clear_own, clear_all };

byte bias = NOBODY;
byte marks;
chan buffered[2] = [4] of { mtype };
bool fallback;
byte holders;

inline hold() { holders++; assert(holders == 1); holders-- }
inline lock_fallback() { atomic { !fallback -> fallback = true } }

inline revoke_bias() {
    revoked = bias != NOBODY;
    bias = NOBODY;
#ifndef NO_MEMBARRIER
    if :: revoked -> empty(buffered[0]); empty(buffered[1]) :: else fi
#else
    skip
#endif
}

proctype memory(byte me) {
end:
    do
    :: atomic { buffered[me] ? set_own -> marks = marks | MARK }
    :: atomic { buffered[me] ? clear_own -> marks = marks & ~MARK & 3 }
    :: atomic { buffered[me] ? clear_all -> marks = 0 }
    od
}

proctype user(byte me) {
    bool entered;
    bool revoked;
    byte turns;
    for (turns : 1 .. TURNS) {
        entered = false;
        if
        :: bias == me ->
            buffered[me] ! set_own;
#ifdef NO_SECOND_CHECK
            entered = true;
#else
            entered = bias == me;
#endif
            if
            :: entered -> hold(); buffered[me] ! clear_all
            :: else -> buffered[me] ! clear_own
            fi
        :: else
        fi;
        if
        :: !entered ->
            empty(buffered[me]); /* an atomic exchange is a fence */
            lock_fallback();
            revoke_bias();
#ifdef TRUSTS_A_REVOKED_BIAS
            marks == 0 || !revoked;
#else
            marks == 0;
#endif
            hold();
            if :: bias = me :: skip fi;
            fallback = false
        :: else
        fi
    }
}

active proctype trier() {
    bool revoked;
    lock_fallback();
    revoke_bias();
    if :: marks == 0 -> hold() :: else fi;
    fallback = false
}

init { atomic { run memory(0); run memory(1); run user(0); run user(1) } }
