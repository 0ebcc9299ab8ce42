// DAPL_STALL_TIMEOUT_MS: breaks a connection whose oldest request does not move.
//
// A timer samples counts that the data path keeps anyway. It counts its own rounds rather than
// time, so that a process that was itself stopped does not blame its peer when it continues.
#include "provider/core/endpoint.hpp"

namespace dapple {
namespace {

constexpr uint32_t checks_per_timeout = 8;

}  // namespace

void Endpoint::start_stall_check() noexcept {
    if (stall_check_) stall_check_->timer.start(ia().settings().stall_timeout / checks_per_timeout);
}

void Endpoint::check_for_stall() noexcept {
    if (aborted_ || state_ == DAT_EP_STATE_DISCONNECTED) return;
    StallCheck& check = *stall_check_;
    const auto is_idle_or_completing = [&] {
        const uint64_t finished = requests.finished();
        return std::exchange(check.finished, finished) != finished || requests_posted_ <= finished;
    };
    // The lock of a healthy endpoint is left alone, since taking it would revoke its bias.
    if (is_idle_or_completing()) {
        check.unchanged_checks = 0;
        return start_stall_check();
    }

    channel_->update_requests();
    std::unique_lock guard = lock_or_retry(lock, check.timer);
    if (!guard) return;
    const uint64_t progress = channel_->request_progress();
    if (std::exchange(check.progress, progress) != progress) check.unchanged_checks = 0;
    check.unchanged_checks = is_idle_or_completing() ? 0 : check.unchanged_checks + 1;
    if (check.unchanged_checks <= checks_per_timeout) return start_stall_check();

    log::warning("%s: breaking the connection with %s: a request made no progress for %s",
                 ia().name().c_str(), path_.remote.numeric().data(),
                 settings::stall_timeout_ms.name);
    guard.unlock();
    abort(CloseReason::broken);
}

}  // namespace dapple
