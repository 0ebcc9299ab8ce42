#include "provider/verbs/keepalive.hpp"

#include "dat/common/status.hpp"
#include "provider/verbs/queues/queue_pair.hpp"

namespace dapple::verbs {

Keepalive::Keepalive(Reactor& reactor, const Device& device, std::chrono::milliseconds peer_timeout)
    : device_(device), interval_(peer_timeout / 3), round_(reactor, [this] { run_round(); }) {}

void Keepalive::run_round() noexcept {
    if (device_.quirks().retries_for_ever) {
        const std::optional<uint64_t> before = std::exchange(rnr_naks_, std::nullopt);
        guarded("keepalive", [&] { rnr_naks_ = device_.read_counter("rcvd_rnr_err"); });
        no_rnr_naks_ = rnr_naks_ && rnr_naks_ == before;
    }
    for (Entry* entry : entries_) entry->check_peer();
    round_.start(interval_);
}

Keepalive::Entry::Entry(Keepalive& keepalive, BiasedLock& endpoint_lock, QueuePair& queue_pair,
                        bool sends_first)
    : keepalive_(keepalive),
      endpoint_lock_(endpoint_lock),
      queue_pair_(queue_pair),
      posted_at_last_round_(sends_first ? PostedRing::first_position : UINT64_MAX) {
    keepalive_.entries_.insert(this);
    if (keepalive_.entries_.size() == 1) keepalive_.round_.start(keepalive_.interval_);
}

Keepalive::Entry::~Entry() {
    keepalive_.entries_.erase(this);
    if (keepalive_.entries_.empty()) keepalive_.round_.cancel();
}

// Hardware fails the oldest request when its retries run out. Soft-RoCE takes a retry count of 7 to
// mean "for ever", so there a probe is timed even behind other requests, with an allowance for
// them.
bool Keepalive::Entry::probe_is_overdue() noexcept {
    RequestQueue& requests = queue_pair_.requests;
    Completions& completions = queue_pair_.request_completions();
    const uint32_t earlier_rounds = std::exchange(silent_rounds_, 0);
    if (!requests.probe_outstanding()) return false;
    completions.collect();
    const std::lock_guard guard(completions.evd_lock());
    const uint64_t completed = requests.completed();
    const bool moved = std::exchange(completed_at_last_round_, completed) != completed;
    if (!requests.probe_outstanding()) return false;

    Clock::duration allowed = 2 * keepalive_.interval_;
    if (!requests.probe_is_first()) {
        if (moved || !keepalive_.device_.quirks().retries_for_ever) return false;
        const RequestQueue::AheadOfProbe ahead = requests.ahead_of_probe();
        if (ahead.needs_receive) {
            // A Send may wait for a receive for ever. A live peer then answers each retry with an
            // RNR NAK, at most 655 ms apart, and only the port's counter shows those.
            if (!keepalive_.no_rnr_naks_) return false;
            allowed += std::chrono::seconds(1);
        }
        // Nothing shows a long transfer's progress, so it gets the time that a very slow link
        // needs.
        constexpr uint64_t slowest_bytes_per_ms = 64;
        allowed += std::chrono::milliseconds(ahead.bytes / slowest_bytes_per_ms);
    }
    // If requests have completed, this probe may be a newer one than the last round saw.
    silent_rounds_ = moved ? 1 : earlier_rounds + 1;
    return silent_rounds_ * keepalive_.interval_ >= allowed;
}

void Keepalive::Entry::check_peer() noexcept {
    RequestQueue& requests = queue_pair_.requests;
    if (probe_is_overdue()) {
        queue_pair_.health.note_fault("the peer was silent for DAPL_PEER_TIMEOUT_MS");
    }

    const uint64_t posted = requests.posted();
    if (std::exchange(posted_at_last_round_, posted) != posted) return;
    const std::lock_guard guard(endpoint_lock_);
    requests.post_probe();
}

}  // namespace dapple::verbs
