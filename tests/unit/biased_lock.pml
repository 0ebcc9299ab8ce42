/* BiasedLock: its favourite against two other threads, one of which only tries. The favourite's
 * stores to its mark wait in a buffer until memory takes them, or membarrier(2) does.
 */
/* must-fail: -DNO_MEMBARRIER */
/* must-fail: -DNO_SECOND_LOOK */
/* must-fail: -DTRUSTS_AN_ENDED_BIAS */

#define TURNS 3

bool biased;
bool inside;
chan buffered = [4] of { bool };
bool plain;
byte holders;

inline hold() { holders++; assert(holders == 1); holders-- }
inline lock_plain() { atomic { !plain -> plain = true } }

inline end_bias() {
    ended_it = biased;
    biased = false;
#ifndef NO_MEMBARRIER
    if :: ended_it -> empty(buffered) :: else fi
#else
    skip
#endif
}

inline await_favourite() {
    end_bias();
#ifdef TRUSTS_AN_ENDED_BIAS
    !inside || !ended_it
#else
    !inside
#endif
}

active proctype memory() {
end:
    do :: buffered ? inside od
}

active proctype favourite() {
    bool entered;
    bool ended_it;
    byte turns;
    for (turns : 1 .. TURNS) {
        entered = false;
        if
        :: biased ->
            buffered ! true;
#ifdef NO_SECOND_LOOK
            entered = true;
#else
            entered = biased;
#endif
            if :: entered -> hold() :: else fi;
            buffered ! false
        :: else
        fi;
        if
        :: !entered ->
            empty(buffered); /* an atomic exchange is a fence */
            lock_plain();
            await_favourite();
            hold();
            if :: biased = true :: skip fi;
            plain = false
        :: else
        fi
    }
}

active proctype locker() {
    bool ended_it;
    byte turns;
    for (turns : 1 .. TURNS) { lock_plain(); await_favourite(); hold(); plain = false }
}

active proctype trier() {
    bool ended_it;
    lock_plain();
    end_bias();
    if :: !inside -> hold() :: else fi;
    plain = false
}
