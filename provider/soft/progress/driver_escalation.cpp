// What a connection does when its peer is in polling mode but has stopped polling (guarantee 10).
// The side that is waiting knows that first. It takes back its requests and places them itself if
// it can, and otherwise wakes the peer's progress thread.
#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {

bool Driver::awaits_peer() const noexcept {
    return qp_.requester.has_in_flight() || qp_.requester.has_waiting() || qp_.is_blocked() ||
           qp_.peer_is_streaming() || qp_.replies_sent() != replies_taken_ || qp_.is_closing();
}

// Escalates if it is time to. Returns true if the peer has yet to take what it was sent, and there
// is nothing to do but wait.
bool Driver::check_peer(Turn& turn, Clock::time_point now, Waited waited) noexcept {
    const Link::PeerState peer = link_->probe(turn.sink);
    if (open_ && qp_.requester.has_waiting()) turn.transmit();
    if (!open_) return false;
    const bool needs_peer = peer.has_input || qp_.requester.awaits_response() || qp_.is_closing();
    if (!needs_peer) replies_taken_ = qp_.replies_sent();
    if (!needs_peer || (peer.is_busy && waited == Waited::so_far)) {
        stall_.reset();
        return false;
    }

    // Each term only grows, so the sum changes if any does.
    const uint64_t progress = peer.progress + arrivals_ + qp_.requester.oldest_sequence() +
                              qp_.replies_sent() + (qp_.is_blocked() ? qp_.state.bytes_sent : 0);
    const bool retracts = qp_.replies_sent() == replies_taken_ && !qp_.is_closing() &&
                          link_->peer_is_polling() && qp_.requester.can_retract();
    if (waited == Waited::long_enough) {
        if (stall_.has_expired_for(progress)) return false;
    } else {
        // Placing a request costs this side about a third of what a nudge costs the peer.
        if (!stall_.expires(progress, now, link_->reaction_time() / (retracts ? 3 : 1)))
            return true;
    }
    turn.hold = Hold::nothing;
    replies_taken_ = qp_.replies_sent();
    if (retracts && qp_.requester.retract()) {
        turn.transmit();
    } else {
        link_->nudge();
    }
    return false;
}

// The consumer may never call again, so a post that starts an exchange waits here until a polling
// peer has taken it. That lasts no longer than the peer's reply would. Input is served meanwhile,
// since the peers may be waiting in their own posts for this side.
void Driver::await_pickup() noexcept {
    checks_pickup_ = link_->can_see_pickup();
    for (bool waits = checks_pickup_; waits && open_ && link_->peer_is_polling();) {
        Turn turn(*this, nullptr);
        waits = check_peer(turn, Clock::now(), Waited::so_far);
        if (!waits) break;
        if (turn.receive() != Link::Input::none) {
            if (!polling_) evidence_.note_arrival_by_poll(polls());
            turn.transmit();
        }
        for (const PollEntry& entry : entries()) entry.poller->poll_during_post(*this);
    }
}

}  // namespace dapple::soft
