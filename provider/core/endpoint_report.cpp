// An endpoint's description of itself, for `datinfo --pid`.
//
// A post reads no clock, so the age of a wait is only a lower bound: the time since a report first
// saw it, or since a post whose time the transport has kept for its own purposes.
#include "provider/core/endpoint.hpp"
#include "provider/core/spi/report.hpp"

namespace dapple {
namespace {

// Counts that are read without their lock may be a post or a completion apart.
uint64_t excess(uint64_t larger, uint64_t smaller) { return larger - std::min(larger, smaller); }

QueueReport report_of(uint32_t depth, uint64_t posted, const WorkQueue& queue) {
    const uint64_t finished = queue.finished();
    return {depth, finished, excess(posted, finished), std::nullopt};
}

}  // namespace

Clock::duration Endpoint::SeenWait::age(bool waits, uint64_t now_finished,
                                        Clock::time_point began_by) noexcept {
    if (std::exchange(finished, now_finished) != now_finished || !waits) {
        since = Clock::time_point::max();
    }
    if (!waits) return {};
    since = std::min(since, began_by);
    return Clock::now() - since;
}

EndpointReport Endpoint::report() {
    EndpointReport out;
    // This comes first, as it may collect completions.
    if (channel_) channel_->describe(out.channel);

    const std::unique_lock guard = lock.try_lock_for(report_lock_wait)
                                       ? std::unique_lock(lock, std::adopt_lock)
                                       : std::unique_lock<BiasedLock>();
    out.state = state_;
    out.active = active_;
    out.qualifier = qualifier_;
    // Only established() writes the path without the control lock, and it ends these two states.
    const bool path_may_change = out.state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING ||
                                 out.state == DAT_EP_STATE_COMPLETION_PENDING;
    if (guard || !path_may_change) out.path = path_;
    out.requests = report_of(config_.request_depth(), requests_posted_, requests);
    out.receives = report_of(config_.receive_depth(), receives_posted_.operations, receives);
    if (guard) {
        out.requests.undequeued = excess(request_pool_->in_use(), out.requests.outstanding);
        out.receives.undequeued = excess(receive_pool_->in_use(), out.receives.outstanding);
        out.receives.outstanding = receives_held();
    }

    const Clock::time_point now = Clock::now();
    out.request_age = request_wait_.age(out.channel.request_wait.has_value(), out.requests.finished,
                                        out.channel.posted_by.value_or(now));
    out.arrival_age =
        arrival_wait_.age(out.channel.arrival_wait.has_value(), out.receives.finished, now);
    return out;
}

}  // namespace dapple
