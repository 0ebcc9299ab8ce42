/* ShmLink::place_send() against a receiver that disconnects abruptly (guarantees 3 and 11). A Send
 * that completes is delivered, once, with its data, and no receive changes after it has been
 * returned to the consumer. A record waits in the sender's store buffer until a fence, or until
 * memory takes it.
 */
/* must-fail: -DNO_SENDER_FENCE */
/* must-fail: -DLOOKS_BEFORE_CLOSING */
/* must-fail: -DIGNORES_CLOSING */
/* must-fail: -DFLUSHES_AT_ONCE */

#define SENDS 2

/* The segment. */
bool granted[SENDS] = true;
bool marked;
byte written;
byte published;
bool closing;

bool filled[SENDS];
byte completed;
byte delivered;
bool flushed;

active proctype memory() {
end:
    do
    :: atomic { published < written -> published++ }
    od
}

/* A Send that is not placed, or is unconfirmed, is in flight. No later one is placed behind it. */
active proctype sender() {
    do
    :: written < SENDS ->
        atomic { published == written -> marked = true } /* an atomic exchange is a fence */
        if
        :: granted[written] ->
            atomic { assert(!flushed && delivered <= written); filled[written] = true }
            marked = false
        :: else -> marked = false; break
        fi;
        written++;
#ifndef NO_SENDER_FENCE
        published == written;
#endif
#ifndef IGNORES_CLOSING
        if :: closing -> break :: else fi;
#endif
        completed++
    :: break
    od
}

inline deliver() { atomic { assert(filled[delivered]); delivered++ } }
inline take_placed_sends() { do :: delivered < published -> deliver() :: else -> break od }
inline withdraw_receives() { for (i : 0 .. SENDS - 1) { granted[i] = false } }

active proctype receiver() {
    byte i;
    do
    :: delivered < published -> deliver()
    :: withdraw_receives() /* for a change of mode, which does not wait for the sender */
    :: for (i : delivered .. SENDS - 1) { granted[i] = true }
    :: break
    od;

#ifdef LOOKS_BEFORE_CLOSING
    take_placed_sends();
    closing = true;
#else
    closing = true;
    take_placed_sends();
#endif
    withdraw_receives();
#ifndef FLUSHES_AT_ONCE
    !marked;
#endif
    flushed = true;

    timeout;
    assert(completed <= delivered)
}
