/* Splitter: two pieces between a sender and a receiver, either of which may lose patience at any
 * wait, fail in its copy, or close between calls. Both must judge each piece alike, and neither may
 * copy once the other has closed. Every access is sequentially consistent, as in the code.
 */
/* must-fail: -DNO_SECOND_LOOK */
/* must-fail: -DCLOSES_AT_ONCE */
/* must-fail: -DSENDER_DECIDES */

#define PIECES 2
#define SENDER 0
#define RECEIVER 1

mtype = { off, offered, taken, placed, done };

mtype stage = off;
byte record;
chan ring = [PIECES] of { byte };
bool marked[2];
bool closed[2];
byte shares[PIECES + 1];
byte verdicts[PIECES + 1];

#define AT(s) (record == piece && stage == s)

inline advance(from, to) { atomic { ok = AT(from); stage = (ok -> to : stage) } }

inline end_meeting() {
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
    :: ok -> assert(!closed[1 - self]); shares[piece]++
    :: ok = false
    fi;
    marked[self] = false
}

inline judge() {
    atomic {
        assert(!ok || shares[piece] == 2);
        assert(verdicts[piece] == 0 || verdicts[piece] == 1 + ok);
        verdicts[piece] = 1 + ok
    }
}

inline close(self) {
#ifndef CLOSES_AT_ONCE
    !called_off || !marked[1 - self];
#endif
    closed[self] = true
}

active proctype sender() {
    byte piece;
    bool ok, called_off;
    do
    :: piece < PIECES ->
        piece++;
        atomic { record = piece; stage = offered };
        ring ! piece;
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
            end_meeting();
#endif
            called_off = !ok
        fi;
        judge()
    :: break
    od;
    close(SENDER)
}

active proctype receiver() {
    byte piece;
    bool ok, called_off;
    do
    :: ring ? piece ->
        if
        :: advance(offered, off); ok = false
        :: advance(offered, taken);
            if
            :: ok ->
                copy(RECEIVER);
                if :: ok -> advance(placed, done) :: else fi;
                if :: !ok -> end_meeting(); ok = false :: else fi;
                called_off = !ok
            :: else
            fi
        fi;
        judge()
    :: break
    od;
    close(RECEIVER)
}
