// Notices a dead peer on an idle connection (guarantee 7). A device finds out only by sending, so
// one timer for the whole IA has every silent connection send a probe. Under the control lock.
#pragma once

#include <unordered_set>

#include "provider/core/sys/biased_lock.hpp"
#include "provider/core/sys/reactor.hpp"

namespace dapple::verbs {

class QueuePair;

class Keepalive : NonCopyable {
public:
    // An established connection.
    class Patient : NonCopyable {
    public:
        // On iWARP the side that connected must send first. It starts probing a round earlier.
        Patient(Keepalive& keepalive, BiasedLock& endpoint_lock, QueuePair& queue_pair,
                bool sends_first);
        ~Patient();

        void attend() noexcept;

    private:
        Keepalive& keepalive_;
        BiasedLock& endpoint_lock_;
        QueuePair& queue_pair_;
        uint64_t posted_at_last_round_;
        uint32_t silent_rounds_ = 0;
    };

    Keepalive(Reactor& reactor, std::chrono::milliseconds peer_timeout);

private:
    // A third of the peer timeout: one until the next probe, and two for its answer.
    const Clock::duration interval_;
    std::unordered_set<Patient*> patients_;
    Timer round_;
};

}  // namespace dapple::verbs
