/* GrantTable::revoke() against a peer's direct accesses, which may be suspended anywhere but in the
 * kernel's copy (guarantees 8 and 11). No byte changes once revoke() has returned true, and only an
 * unguarded access lets a suspended peer delay that. The marks and tags are sequentially
 * consistent, as in the code.
 */
/* must-fail: -DCHECKS_BEFORE_MARKING */
/* must-fail: -DKEEPS_THE_TARGET */
/* must-fail: -DRESUMES_PAST_THE_CHECK */
/* must-fail: -DTRUSTS_AN_UNGUARDED_PEER */
/* must-fail: -DWAITS_FOR_A_SUSPENDED_PEER */

#define ACCESSES 2

mtype = { none, by_kernel, guarded, unguarded };

/* The segment. */
bool granted = true;
mtype access = none;
bool has_target; /* Side::target, which the kernel reads as a copy begins */

bool suspended;
bool in_kernel;
bool restarts; /* the kernel has interrupted a restartable sequence */
bool revoked;

#define RUN(step) atomic { !suspended -> step }

inline store() { assert(!revoked) }

inline copy_with_peer() {
    RUN(has_target = true);
#ifdef CHECKS_BEFORE_MARKING
    RUN(allowed = granted);
    RUN(access = by_kernel);
#else
    RUN(access = by_kernel);
    RUN(allowed = granted);
#endif
    if
    :: allowed ->
        RUN(in_kernel = true);
        if :: has_target -> store() :: else fi;
        in_kernel = false
    :: else
    fi
}

inline store_mapped(kind) {
    RUN(access = kind);
    do
    :: RUN(restarts = false; allowed = granted);
        if
        :: atomic { !suspended && allowed && (kind == unguarded || !restarts) -> store() } break
        :: allowed && kind == guarded && restarts
        :: !allowed -> break
        fi
    od
}

active proctype initiator() {
    bool allowed;
    byte accesses;
    for (accesses : 1 .. ACCESSES) {
        if
        :: copy_with_peer()
        :: store_mapped(guarded)
        :: store_mapped(unguarded)
        fi;
        RUN(access = none)
    }
}

/* A suspension ends at any time, or lasts until nothing else can happen. */
active proctype scheduler() {
    byte suspensions;
    bool is_brief;
end:
    do
    :: atomic {
            !suspended && !in_kernel && suspensions < ACCESSES ->
            suspended = true;
            suspensions++;
            if :: is_brief = true :: is_brief = false fi;
#ifndef RESUMES_PAST_THE_CHECK
            restarts = true
#endif
        }
    :: atomic { suspended && is_brief -> suspended = false }
    :: atomic { suspended && timeout -> assert(revoked || access == unguarded); suspended = false }
    od
}

/* Each round is one call, which the reactor repeats until it returns true. */
active proctype target() {
    mtype seen;
    granted = false;
    do
    :: seen = access;
        if :: seen == none -> break :: else fi;
#ifndef KEEPS_THE_TARGET
        if :: seen == by_kernel -> has_target = false :: else fi;
#endif
        if
#if defined(TRUSTS_AN_UNGUARDED_PEER)
        :: suspended -> break
#elif !defined(WAITS_FOR_A_SUSPENDED_PEER)
        :: suspended && seen != unguarded -> break
#endif
        :: access != seen
        fi
    od;
    revoked = true
}
