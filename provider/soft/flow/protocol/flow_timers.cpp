// What a flow does when the peer does not answer: probe, fail over, and in the end give up.
#include "provider/soft/flow/protocol/flow.hpp"

namespace dapple::soft::flow {

using namespace std::chrono_literals;

TimePoint Flow::deadline() const noexcept {
    if (!is_active()) return never;
    TimePoint first = std::min({keepalive_time(), close_time(), give_up_time()});
    for (const Subflow& subflow : subflows_) {
        first = std::min({first, subflow.arrivals.ack_time(), subflow.loss_time(),
                          subflow.failover_time(), probe_time(subflow)});
    }
    return first;
}

void Flow::on_timer(TimePoint now) noexcept {
    if (!is_active()) return;
    if (give_up_time() <= now) {
        send_to_all(Header::Kind::reset, {});
        return end(State::timed_out);
    }
    for (Subflow& subflow : subflows_) {
        if (subflow.loss_time() <= now) subflow.detect_losses(output, now);
        if (subflow.failover_time() <= now) fail_over(subflow, now);
        if (probe_time(subflow) <= now) probe_for_silence(subflow, now);
    }
    if (keepalive_time() <= now) {
        for (Subflow& subflow : subflows_) send_probe(subflow, now);
        last_probe_ = now;
        if (unanswered_probes_ != UINT8_MAX) ++unanswered_probes_;
    }
}

// The other rails are tried too. Their answers show whether the rail or the peer is at fault, and a
// short message gets through with them.
void Flow::probe_for_silence(Subflow& silent, TimePoint now) noexcept {
    const bool is_first = silent.last_sent() == TimePoint{};
    send_probe(silent, now);
    silent.note_probe(now);
    last_probe_ = now;
    if (unanswered_probes_ != UINT8_MAX) ++unanswered_probes_;
    if (is_first || silent.state() == Subflow::State::down) return;
    for (Subflow& other : subflows_) {
        const bool tells_more = other.is_up() ? !other.awaits_ack() : silent.is_up();
        if (&other != &silent && tells_more) send_probe(other, now);
    }
}

void Flow::fail_over(Subflow& subflow, TimePoint now) noexcept {
    subflow.fail_over(output, now);
    network_.on_state_changed(subflow, Subflow::State::up);
}

// An idle flow leaves a rail that is out of use to the keepalives.
TimePoint Flow::probe_time(const Subflow& subflow) const noexcept {
    constexpr Duration idle = 1s;
    const TimePoint time = subflow.probe_time();
    const bool is_needed =
        subflow.is_up() || output.acknowledged() != output.written() || time < last_data_ + idle;
    return is_needed ? time : never;
}

// The news that the peer has room again may have been lost, so a blocked sender asks more often.
// It does so even if it hears the peer, whose data need not carry an acknowledgement.
TimePoint Flow::keepalive_time() const noexcept {
    if (output.waits_for_room()) return last_probe_ + backed_off(10ms, unanswered_probes_);
    return std::max(last_heard_, last_probe_) + timeouts_.peer / 4;
}

// A blocked sender does not wait to send the rest, since a peer that is closing too makes no room.
TimePoint Flow::close_time() const noexcept {
    const bool has_more_to_send = output.sent() != output.written() && !output.waits_for_room();
    if (state_ != State::closing || has_more_to_send) return never;
    if (closes_sent_ == 0) return TimePoint::min();
    return last_close_ + backed_off(subflows_.front().probe_timeout(), closes_sent_);
}

// This process may itself have been stopped, so the peer must also have ignored some probes.
TimePoint Flow::give_up_time() const noexcept {
    constexpr uint8_t least_probes = 3;
    if (state_ == State::closing) return last_progress_ + timeouts_.linger;
    if (unanswered_probes_ < least_probes) return never;
    return last_heard_ + timeouts_.peer;
}

}  // namespace dapple::soft::flow
