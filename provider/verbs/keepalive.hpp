// Detects a dead peer on an idle connection. A device finds that out only by sending, so one timer
// for the whole IA makes each idle connection send a probe, which is an empty RDMA Write.
// Everything runs under the control lock.
#pragma once

#include <optional>
#include <unordered_set>

#include "provider/core/sys/biased_lock.hpp"
#include "provider/core/sys/reactor.hpp"

namespace dapple::verbs {

class Device;
class QueuePair;

class Keepalive : NonCopyable {
public:
    // An established connection is probed for as long as its Entry exists.
    class Entry : NonCopyable {
    public:
        // On iWARP the side that connected must send first. With `sends_first`, probing starts one
        // round earlier than on the other side.
        Entry(Keepalive& keepalive, BiasedLock& endpoint_lock, QueuePair& queue_pair,
              bool sends_first);
        ~Entry();

        void check_peer() noexcept;

    private:
        bool probe_is_overdue() noexcept;

        Keepalive& keepalive_;
        BiasedLock& endpoint_lock_;
        QueuePair& queue_pair_;
        uint64_t posted_at_last_round_;
        uint64_t completed_at_last_round_ = 0;
        // This counts the rounds in which a probe was outstanding and the peer gave no sign of
        // life.
        uint32_t silent_rounds_ = 0;
    };

    Keepalive(Reactor& reactor, const Device& device, std::chrono::milliseconds peer_timeout);

private:
    void run_round() noexcept;

    const Device& device_;
    // This is a third of the peer timeout: one round passes before a probe is sent, and two are
    // allowed for its answer.
    const Clock::duration interval_;
    std::unordered_set<Entry*> entries_;
    // These are Soft-RoCE's count of the RNR NAKs that the port has received, and whether it stood
    // still during the last round.
    std::optional<uint64_t> rnr_naks_;
    bool no_rnr_naks_ = false;
    Timer round_;
};

}  // namespace dapple::verbs
