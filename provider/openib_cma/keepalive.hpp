// Notices a dead peer on an idle connection (guarantee 7). A device finds out only by sending, so
// one timer for the whole IA has every silent connection send a probe. Under the control lock.
#pragma once

#include <unordered_set>

#include "provider/openib_cma/request_queue.hpp"

namespace dapple::verbs {

class Keepalive : Pinned {
public:
    // An established connection.
    class Patient : Pinned {
    public:
        Patient(Keepalive& keepalive, SpinLock& endpoint_lock, RequestQueue& requests);
        ~Patient();

        void probe_if_idle() noexcept;

    private:
        Keepalive& keepalive_;
        SpinLock& endpoint_lock_;
        RequestQueue& requests_;
        uint64_t posted_at_last_round_ = UINT64_MAX;
    };

    Keepalive(Reactor& reactor, std::chrono::milliseconds peer_timeout);

private:
    // A connection is probed within two intervals of its last request, which leaves a third for
    // the device's retries.
    const Clock::duration interval_;
    std::unordered_set<Patient*> patients_;
    Timer round_;
};

}  // namespace dapple::verbs
