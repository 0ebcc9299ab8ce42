#include "provider/verbs/keepalive.hpp"

#include "provider/verbs/queues/queue_pair.hpp"

namespace dapple::verbs {

Keepalive::Keepalive(Reactor& reactor, std::chrono::milliseconds peer_timeout)
    : interval_(peer_timeout / 3), round_(reactor, [this] {
          for (Entry* entry : entries_) entry->check_peer();
          round_.start(interval_);
      }) {}

Keepalive::Entry::Entry(Keepalive& keepalive, BiasedLock& endpoint_lock, QueuePair& queue_pair,
                        bool sends_first)
    : keepalive_(keepalive),
      endpoint_lock_(endpoint_lock),
      queue_pair_(queue_pair),
      posted_at_last_round_(sends_first ? 0 : UINT64_MAX) {
    keepalive_.entries_.insert(this);
    if (keepalive_.entries_.size() == 1) keepalive_.round_.start(keepalive_.interval_);
}

Keepalive::Entry::~Entry() {
    keepalive_.entries_.erase(this);
    if (keepalive_.entries_.empty()) keepalive_.round_.cancel();
}

void Keepalive::Entry::check_peer() noexcept {
    RequestQueue& requests = queue_pair_.requests;
    // Hardware fails the probe when its retries run out. Soft-RoCE takes a retry count of 7 to mean
    // "for ever", so unanswered probes are timed here too.
    if (requests.probe_is_ignored()) queue_pair_.request_completions().collect();
    silent_rounds_ = requests.probe_is_ignored() ? silent_rounds_ + 1 : 0;
    if (silent_rounds_ == 2) {
        queue_pair_.health.note_fault("the peer was silent for DAPL_PEER_TIMEOUT_MS");
    }

    const uint64_t posted = requests.posted();
    if (std::exchange(posted_at_last_round_, posted) != posted) return;
    const std::lock_guard guard(endpoint_lock_);
    requests.post_probe();
}

}  // namespace dapple::verbs
