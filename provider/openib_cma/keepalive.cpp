#include "provider/openib_cma/keepalive.hpp"

namespace dapple::verbs {

Keepalive::Keepalive(Reactor& reactor, std::chrono::milliseconds peer_timeout)
    : interval_(peer_timeout / 3), round_(reactor, [this] {
          for (Patient* patient : patients_) patient->probe_if_idle();
          round_.start(interval_);
      }) {}

Keepalive::Patient::Patient(Keepalive& keepalive, SpinLock& endpoint_lock, RequestQueue& requests)
    : keepalive_(keepalive), endpoint_lock_(endpoint_lock), requests_(requests) {
    keepalive_.patients_.insert(this);
    if (keepalive_.patients_.size() == 1) keepalive_.round_.start(keepalive_.interval_);
}

Keepalive::Patient::~Patient() {
    keepalive_.patients_.erase(this);
    if (keepalive_.patients_.empty()) keepalive_.round_.cancel();
}

void Keepalive::Patient::probe_if_idle() noexcept {
    const uint64_t posted = requests_.posted();
    if (std::exchange(posted_at_last_round_, posted) != posted) return;
    const std::lock_guard guard(endpoint_lock_);
    requests_.post_probe();
}

}  // namespace dapple::verbs
