// What an RC connection is waiting for, as far as can be told without the device's own state.
#include "provider/core/spi/report.hpp"
#include "provider/verbs/connection.hpp"

namespace dapple::verbs {

// The device reports on the oldest request only with the first signalled one, so any request up to
// that one may be what it is waiting for. There are few, as every nth is signalled.
void RequestQueue::describe(ChannelReport& out) const {
    const PostedRing& ring = queue_.ring;
    if (ring.empty()) return;
    out.oldest.emplace(ring.front());
    out.request_wait = WaitCause::suppressed;
    bool needs_receive = false;
    for (uint64_t position = ring.head(); position != ring.tail(); ++position) {
        Cookie& cookie = ring.at(position);
        needs_receive |= uses_peer_receive(cookie.opcode);
        if (cookie.scratch<WrContext>().state == WrContext::State::unsignalled) continue;
        out.request_wait = needs_receive ? WaitCause::device_or_peer_receive : WaitCause::device;
        return;
    }
}

void Connection::describe(ChannelReport& out) {
    if (!is_connected()) return;
    // Work that nobody has polled for would otherwise look outstanding.
    Completions& completions = queue_pair_.request_completions();
    completions.try_collect(report_lock_wait);
    queue_pair_.receive_completions().try_collect(report_lock_wait);

    out.request_wait = WaitCause::lock_held;
    if (!completions.evd_lock().try_lock_for(report_lock_wait)) return;
    const std::lock_guard evd_guard(completions.evd_lock(), std::adopt_lock);
    if (!owner_.lock.try_lock_for(report_lock_wait)) return;
    const std::lock_guard endpoint_guard(owner_.lock, std::adopt_lock);
    out.request_wait.reset();
    queue_pair_.requests.describe(out);
}

}  // namespace dapple::verbs
