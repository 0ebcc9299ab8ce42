/* SplitCopy: two fragments between a sender and a receiver, either of which may lose patience at
 * any wait, fail in its copy, or close between calls. Both must judge each fragment alike, and
 * neither may copy once the other has closed. Every access is sequentially consistent, as in the
 * code. revocation.pml has the cancellation of a suspended peer's copy.
 */
/* must-fail: -DNO_SECOND_LOOK */
/* must-fail: -DCLOSES_AT_ONCE */
/* must-fail: -DSENDER_DECIDES */

#define FRAGMENTS 2
#define SENDER 0
#define RECEIVER 1

mtype = { off, offered, taken, placed, done };

mtype stage = off;
byte record;
chan ring = [FRAGMENTS] of { byte };
bool marked[2];
bool closed[2];
byte shares[FRAGMENTS + 1];
byte verdicts[FRAGMENTS + 1];

#define AT(s) (record == fragment && stage == s)

inline advance(from, to) { atomic { ok = AT(from); stage = (ok -> to : stage) } }

inline cancel() {
    advance(taken, off);
    if :: !ok -> advance(placed, off) :: else fi;
    ok = !ok && AT(done)
}

inline copy(self) {
    marked[self] = true;
#ifdef NO_SECOND_LOOK
    ok = true;
#else
    ok = AT(taken) || AT(placed);
#endif
    if
    :: ok ->
        assert(!closed[1 - self]);
        shares[fragment]++;
        marked[self] = false /* by the kernel, as the last part of the copy */
    :: ok = false
    fi;
    marked[self] = false
}

inline judge() {
    atomic {
        assert(!ok || shares[fragment] == 2);
        assert(verdicts[fragment] == 0 || verdicts[fragment] == 1 + ok);
        verdicts[fragment] = 1 + ok
    }
}

inline close(self) {
#ifndef CLOSES_AT_ONCE
    !cancelled || !marked[1 - self];
#endif
    closed[self] = true
}

active proctype sender() {
    byte fragment;
    bool ok, cancelled;
    do
    :: fragment < FRAGMENTS ->
        fragment++;
        atomic { record = fragment; stage = offered };
        ring ! fragment;
        advance(offered, off);
        if
        :: ok -> ok = false
        :: else ->
            if
            :: AT(taken) ->
                copy(SENDER);
                if :: ok -> advance(taken, placed) :: else fi
            :: else
            fi;
#ifndef SENDER_DECIDES
            cancel();
#endif
            cancelled = !ok
        fi;
        judge()
    :: break
    od;
    close(SENDER)
}

active proctype receiver() {
    byte fragment;
    bool ok, cancelled;
    do
    :: ring ? fragment ->
        if
        :: advance(offered, off); ok = false
        :: advance(offered, taken);
            if
            :: ok ->
                copy(RECEIVER);
                if :: ok -> advance(placed, done) :: else fi;
                if :: !ok -> cancel(); ok = false :: else fi;
                cancelled = !ok
            :: else
            fi
        fi;
        judge()
    :: break
    od;
    close(RECEIVER)
}
