/* RingReader::claim() against RingWriter::retract(). Each Write is executed exactly once and in
 * order, by one end or the other. One that is dropped leaves the writer waiting for good. Indexes
 * are bytes, so that they wrap. The accesses to Side::claim are sequentially consistent, as in the
 * code.
 */
/* must-fail: -DREADER_ONLY_STORES */
/* must-fail: -DIGNORES_OWNER */
/* must-fail: -DRETRACTS_A_SPLIT */
/* must-fail: -DSKIPS_AFTER_A_WRAP */

#define WRITES 3
#define SLOTS 4
#define CANCELLED_SPLIT 0
#define WRAP(index) ((index) & 255)
#define DISTANCE(from, to) WRAP((to) - (from))

/* The segment. A slot holds the number of its Write. */
byte slots[SLOTS];
byte written = 254;
byte read = 254;
byte claim = 254;
bool retracted;
byte acknowledged;

byte executed;

/* The reader's own. */
byte claimed_until = 254;
bool skipping;

inline execute(number) { atomic { assert(number == executed + 1); executed++ } }

inline consume() {
    read = WRAP(read + 1);
#ifndef SKIPS_AFTER_A_WRAP
    skipping = skipping && read != claimed_until
#endif
}

inline claim_record() {
    if
    :: DISTANCE(read, claimed_until - 1) < SLOTS
    :: else ->
        atomic {
            seen = claimed_until;
            /* In a stream the reader claims a batch, which need not have been written yet. */
            if
            :: claimed_until = WRAP(read + 1)
            :: claimed_until = WRAP(read + 2)
            fi;
#ifndef READER_ONLY_STORES
            skipping = retracted || claim != seen;
#endif
            if
            :: skipping -> claimed_until = claim
            :: else -> claim = claimed_until; retracted = false
            fi;
            seen = 0
        }
        if :: skipping -> atomic { claim = claimed_until; retracted = false } :: else fi
    fi
}

active proctype reader() {
    byte number, seen;
end:
    do
    :: atomic { read != written -> number = slots[read % SLOTS] }
        claim_record();
        if
        :: !skipping && number != CANCELLED_SPLIT -> execute(number)
        :: else -> number = 0
        fi;
        d_step { consume() }
        atomic { acknowledged = (number != 0 -> number : acknowledged); number = 0 }
    od
}

/* The writer's own. */
byte consumed = 254;
byte posted;
byte completed;

inline push(number) {
    atomic { slots[written % SLOTS] = number; written = WRAP(written + 1) }
}

/* Both kinds of record have flag::first, so each counts as a request. */
inline retract() {
    d_step {
        first = WRAP(written - (posted - completed));
        ok = DISTANCE(consumed, written) >= posted - completed;
#ifndef RETRACTS_A_SPLIT
        for (i : 0 .. DISTANCE(consumed, written) - 1) {
            ok = ok && slots[(consumed + i) % SLOTS] != CANCELLED_SPLIT
        }
        i = 0;
#endif
        seen = claim;
        ok = ok && !retracted;
#ifndef IGNORES_OWNER
        ok = ok && DISTANCE(first, seen - 1) >= 2 * SLOTS;
#endif
        first = 0
    }
    atomic {
        ok = ok && claim == seen && !retracted;
        if :: ok -> claim = written; retracted = true :: else fi;
        seen = 0
    }
}

active proctype writer() {
    byte first, seen, i, attempts;
    bool ok, wrapped;
    do
    :: posted < WRITES && DISTANCE(consumed, written) < SLOTS -> posted++; push(posted)
    :: posted < WRITES && DISTANCE(consumed, written) < SLOTS - 1 ->
        push(CANCELLED_SPLIT); posted++; push(posted)
    :: atomic { consumed != read -> consumed = read }
    :: atomic { acknowledged > completed -> completed = acknowledged }
    :: completed < posted && attempts < WRITES ->
        attempts++;
        retract();
        do
        :: ok && completed < posted -> completed++; execute(completed)
        :: else -> ok = false; break
        od
    :: d_step {
            /* Sends need no claim, and carry the indexes nearly all the way round. */
            !wrapped && read == written && completed == posted ->
            for (i : 0 .. 253) { consume() }
            consume();
            written = read; consumed = read; wrapped = true; i = 0
        }
    :: completed == WRITES -> break
    od
}
