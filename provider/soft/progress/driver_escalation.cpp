// What a connection does when its peer is in polling mode but has stopped polling (guarantee 10).
// The side that is waiting knows that first. It takes back its requests and places them itself if
// it can, and otherwise wakes the peer's progress thread.
#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {

// The peer has more to send, which may be waiting for its next poll.
bool Driver::expects_input() const noexcept {
    return qp_.peer_is_streaming() || qp_.responder.is_amid_message() || link_->peer_is_blocked();
}

bool Driver::awaits_peer() const noexcept {
    return qp_.requester.has_in_flight() || qp_.requester.has_waiting() || qp_.is_blocked() ||
           expects_input() || qp_.replies_sent() != replies_taken_ || qp_.is_closing();
}

// A link that cannot see the peer's mode is told of it by the peer.
bool Driver::peer_is_polling() const noexcept {
    return link_->peer_is_polling() || qp_.peer_is_polling();
}

Clock::duration Driver::reaction_time() const noexcept {
    const Poller* const poller = entries_[0].poller;
    const bool in_stream = link_->peer_is_streaming() || expects_input() ||
                           (poller != nullptr && poller->serves_stream());
    return soft::reaction_time(link_->reaction_time(), qp_.backlog(), in_stream);
}

void Driver::update_waiting() noexcept {
    const bool waits = awaits_peer_ && (is_waiting_ ? !is_polled() : consumer_is_asleep());
    if (std::exchange(is_waiting_, waits) != waits) link_->set_waiting(waits);
}

// Escalates if it is time to. Returns true if the peer has yet to take what it was sent, and there
// is nothing to do but wait.
bool Driver::check_peer(Turn& turn, Clock::time_point now, Waited waited) noexcept {
    const bool peer_knew = is_waiting_;
    if (waited == Waited::long_enough && !std::exchange(is_waiting_, true))
        link_->set_waiting(true);
    const Link::PeerState peer = link_->probe(turn.sink);
    if (open_ && qp_.requester.has_waiting()) turn.transmit();
    if (!open_) return false;
    // The peer may have taken a request and be holding its acknowledgement.
    const bool needs_ack =
        waited == Waited::long_enough && !peer_knew && qp_.requester.has_in_flight();
    const bool needs_peer =
        peer_is_polling() && (peer.has_input || needs_ack || qp_.is_closing() ||
                              qp_.requester.awaits_response() || expects_input());
    if (!needs_peer) replies_taken_ = qp_.replies_sent();
    if (!needs_peer || (peer.is_busy && (waited == Waited::so_far || peer_knew))) {
        stall_.reset();
        return false;
    }

    // Each term only grows, so the sum changes if any does.
    const uint64_t progress = peer.progress + qp_.requester.progress() + qp_.replies_sent() +
                              (expects_input() ? arrivals_.get() : 0) +
                              (qp_.is_blocked() ? qp_.state.bytes_sent : 0);
    const bool retracts = qp_.replies_sent() == replies_taken_ && !qp_.is_closing() &&
                          !expects_input() && link_->peer_is_polling() &&
                          qp_.requester.can_retract();
    if (waited == Waited::long_enough) {
        if (stall_.has_expired_for(progress)) return false;
    } else {
        // Placing a request costs about an eighth of what waking a thread does.
        const Clock::duration wait = reaction_time() / (retracts ? 8 : 1);
        if (Watchdog::is_ticking(now)) stall_.postpone(now + std::min(wait, Watchdog::usual_tick));
        if (!stall_.expires(progress, now, wait)) return true;
    }
    turn.hold = Hold::nothing;
    replies_taken_ = qp_.replies_sent();
    if (retracts && qp_.requester.retract()) {
        turn.transmit();
        // What is still waiting may need the peer to read a request for credits.
        qp_.state.unflushed |= qp_.requester.has_waiting();
    } else {
        link_->nudge();
    }
    return false;
}

// No more ticks will come, since the consumer is going to sleep or its EVD stops polling this
// connection. So it escalates now, and the peer is told to hold nothing back.
void Driver::stop_checking_peer(EventQueue* held) noexcept {
    Turn turn(*this, held);
    if (open_ && awaits_peer()) check_peer(turn, Clock::now(), Waited::long_enough);
}

// After that, whoever sends this side's requests, or learns that the peer has begun to rely on
// polls, must escalate for the consumer.
void Driver::escalate_for_waiter(Turn& turn) noexcept {
    if (open_ && is_waiting_ && awaits_peer()) check_peer(turn, Clock::now(), Waited::long_enough);
}

// The consumer may never call again, so a post that starts an exchange waits here until a polling
// peer has taken it. That lasts no longer than the peer's reply would.
void Driver::await_pickup() noexcept {
    checks_pickup_ = link_->can_see_pickup();
    if (!checks_pickup_ && is_waiting_) {
        Turn turn(*this, nullptr);
        escalate_for_waiter(turn);
    }
    if (Poller* const poller = entries_[0].poller; poller != nullptr && poller->has_several()) {
        return poller->wait_in_post(*this);
    }
    while (pickup_is_pending() && check_pickup()) {
    }
}

bool Driver::pickup_is_pending() const noexcept {
    return checks_pickup_ && open_ && link_->peer_is_polling() &&
           (qp_.requester.has_in_flight() || qp_.requester.has_waiting());
}

// Input is served meanwhile, since the peers may be waiting in their own posts for this side.
bool Driver::check_pickup() noexcept {
    Turn turn(*this, nullptr);
    if (!check_peer(turn, Clock::now(), Waited::so_far)) return false;
    if (turn.receive() != Link::Input::none) {
        if (!polling_) evidence_.note_arrival_by_poll(polls());
        turn.transmit();
    }
    for (const PollEntry& entry : entries()) entry.poller->poll_during_post(*this);
    return true;
}

}  // namespace dapple::soft
