// A flow's life, and what it does with arriving packets.
#include "provider/soft/flow/protocol/flow.hpp"

namespace dapple::soft::flow {
namespace {

// Besides its two streams, a flow needs its history and a block in which to build a batch.
constexpr size_t blocks_needed = 2 * StreamBuffer::reserved_blocks + 2;

}  // namespace

Flow::Flow(Network& network, Buffers& buffers, ConnectionId id,
           std::span<const SubflowSpec> subflows, Timeouts timeouts)
    : output(buffers),
      input(buffers),
      network_(network),
      pool_(buffers.pool),
      reservation_(buffers.pool, blocks_needed),
      peer_(other_end(id)),
      timeouts_(timeouts) {
    subflows_.reserve(subflows.size());
    for (const SubflowSpec& spec : subflows) subflows_.emplace_back(subflows_.size(), spec);
}

void Flow::open(TimePoint now) noexcept {
    state_ = State::open;
    last_heard_ = last_probe_ = last_data_ = now;
    for (Subflow& subflow : subflows_) {
        if (!subflow.is_up()) probe_for_silence(subflow, now);
    }
}

void Flow::close(const LastWord& last_word, TimePoint now) noexcept {
    output.commit(0);
    output.flush();
    input.discard();
    // A peer that has closed wants no more of the stream.
    if (state_ != State::open || peers_length_ != UINT64_MAX) {
        abort();
        return end(State::closed);
    }
    state_ = State::closing;
    last_word_ = last_word;
    last_progress_ = now;
}

void Flow::abort() noexcept {
    if (!is_active()) return;
    send_to_all(Header::Kind::reset, {});
    end(State::reset);
}

// The user may be reading or writing a stream, so their memory stays until close().
void Flow::end(State state) noexcept {
    state_ = state_ == State::closing ? State::closed : state;
    if (state_ == State::closed) output.discard();
    history_.reset();
}

bool Flow::on_packet(const Packet& packet, bool is_marked, TimePoint now) noexcept {
    if (!is_active()) return true;
    if (packet.subflow >= subflows_.size()) return false;
    Subflow& subflow = subflows_[packet.subflow];
    ++subflow.counters.packets_received;
    last_heard_ = now;
    unanswered_probes_ = 0;

    switch (packet.kind) {
        case Header::Kind::reset: end(State::reset); return true;
        case Header::Kind::close:
            if (!on_close(packet)) return false;
            break;
        case Header::Kind::data:
            if (!packet.ack.empty() && !on_ack(subflow, packet.ack, now)) return false;
            if (packet.number != Header::unnumbered) {
                on_data(subflow, packet, is_marked, now);
            } else {
                peer_has_ready_ = std::max(peer_has_ready_, packet.offset);
            }
            break;
    }
    // If the two closes have crossed, neither end wants the rest of the other's stream.
    const bool peer_has_closed = peers_length_ != UINT64_MAX;
    if (peer_has_closed && (state_ == State::closing || input.received() >= peers_length_)) {
        send_to_all(Header::Kind::reset, {});
        end(State::closed_by_peer);
    }
    return true;
}

bool Flow::on_ack(Subflow& subflow, Bytes bytes, TimePoint now) noexcept {
    const std::optional<Acknowledgement> ack = Acknowledgement::parse(bytes);
    if (!ack || ack->received > output.sent() ||
        (!ack->numbers.empty() && ack->numbers.back().end > subflow.next_number())) {
        return false;
    }
    if (ack->received > output.acknowledged()) last_progress_ = now;
    const bool has_more_room = ack->received + ack->room > output.peer_limit();
    output.note_acknowledged(ack->received, ack->room);

    const Subflow::State before = subflow.state();
    const std::optional<TimePoint> sent = subflow.on_ack(*ack, output, now);
    if (subflow.state() != before) network_.on_state_changed(subflow, before);
    // The probes may have gone unacknowledged for want of memory, which the reader has now freed.
    if (has_more_room && subflow.is_up() && subflow.is_probing()) send_probe(subflow, now);
    if (!sent) return true;
    for (Subflow& other : subflows_) {
        const Subflow::State was = other.state();
        if (&other != &subflow) other.note_peer_alive(*sent, now);
        if (other.state() != was) network_.on_state_changed(other, was);
    }
    return true;
}

// A packet for which there is no memory is not acknowledged, and so counts as lost. It is still
// answered, or the peer would take a slow reader for a dead one.
void Flow::on_data(Subflow& subflow, const Packet& packet, bool is_marked, TimePoint now) noexcept {
    auto stored = ReceiveStream::Stored::fresh;
    if (!packet.payload.empty() && state_ == State::open) {
        stored = input.store(packet.offset, packet.payload);
        last_data_ = now;
    }
    if (stored == ReceiveStream::Stored::no_room) {
        has_dropped_data_ = true;
        return subflow.arrivals.ack_at_once();
    }
    const Arrivals::Order order =
        subflow.arrivals.note(packet, packet.payload.size(), is_marked, now);
    const bool is_duplicate =
        stored == ReceiveStream::Stored::duplicate || order == Arrivals::Order::repeated;
    subflow.counters.duplicates += is_duplicate ? 1 : 0;
    subflow.counters.reordered += order == Arrivals::Order::late ? 1 : 0;
    // The rail works again in one direction, so the other is worth trying without delay.
    const bool was_just_tried = now - subflow.last_sent() < subflow.round_trip();
    if (!subflow.is_up() && !was_just_tried) send_probe(subflow, now);
}

bool Flow::on_close(const Packet& packet) noexcept {
    if (packet.payload.size() != last_word_.size() || packet.offset < input.received())
        return false;
    peers_length_ = packet.offset;
    std::ranges::copy(packet.payload, last_word_.begin());
    return true;
}

// A firewall may refuse one rail's packets, so the peer has gone only if the last rail says so.
void Flow::on_refused(size_t subflow, TimePoint now) noexcept {
    if (!is_active() || subflow >= subflows_.size() || !subflows_[subflow].is_up()) return;
    if (std::ranges::count_if(subflows_, &Subflow::is_up) == 1) return end(State::reset);
    fail_over(subflows_[subflow], now);
    probe_for_silence(subflows_[subflow], now);
}

}  // namespace dapple::soft::flow
