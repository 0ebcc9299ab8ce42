// What a flow sends, and on which rail.
#include <bit>

#include "provider/soft/flow/protocol/flow.hpp"

namespace dapple::soft::flow {

using namespace std::chrono_literals;

static_assert(max_batch_size <= BlockPool::block_size);

void Flow::transmit(TimePoint now) noexcept {
    if (!is_active()) return;
    send_stream(now);

    const uint64_t new_room = input.limit() - advertised_limit_;
    const bool room_is_news = new_room >= (has_dropped_data_ ? 1 : StreamBuffer::capacity / 4);
    if (room_is_news) has_dropped_data_ = false;
    // Like QUIC's DATA_BLOCKED, this tells a peer to expect what the windows are holding back.
    const bool backlog_is_news =
        output.sent() < output.flushed() && advertised_ready_ <= output.sent();
    for (Subflow& subflow : subflows_) {
        if (subflow.arrivals.ack_time() <= now ||
            ((room_is_news || backlog_is_news) && subflow.is_up())) {
            send_ack(subflow, now);
        }
    }
    if (close_time() <= now) {
        send_to_all(Header::Kind::close, last_word_);
        last_close_ = now;
        if (closes_sent_ != UINT8_MAX) ++closes_sent_;
    }
    if (std::ranges::none_of(subflows_, &Subflow::needs_history)) history_.reset();
}

void Flow::send_stream(TimePoint now) noexcept {
    for (Range data; !(data = output.next(max_batch_size)).empty();) {
        borrow_history();
        Subflow* const subflow = choose_subflow(data);
        if (subflow == nullptr) return;
        const uint64_t packets_before = subflow->counters.packets_sent;
        const bool is_resend = data.begin < output.sent();
        output.note_sent(send_data(*subflow, data, subflow->packets_allowed(data.size()),
                                   Urgency::ordinary, now));
        if (is_resend) subflow->counters.resends += subflow->counters.packets_sent - packets_before;
        last_data_ = now;

        // A rail that traffic has not been choosing must still be timed, and its failure noticed.
        constexpr Duration longest_unused = 100ms;
        for (Subflow& other : subflows_) {
            if (other.is_up() && !other.awaits_ack() && now - other.last_sent() > longest_unused) {
                send_probe(other, now);
            }
        }
    }
}

// A batch takes the rail that would deliver it first. So short messages take the quickest rail, and
// a long one is spread over all of them in proportion to their speeds.
Subflow* Flow::choose_subflow(Range data) noexcept {
    const uint64_t backlog = data.size() + (output.written() - std::max(output.sent(), data.end));
    Subflow* best = nullptr;
    Duration best_time = Duration::max();
    Duration time_if_waiting = Duration::max();
    for (Subflow& subflow : subflows_) {
        if (subflow.packets_allowed(data.size()) != 0) {
            const Duration time = subflow.time_to_deliver(data.first(max_batch_size).size());
            if (time < best_time) best = &subflow;
            best_time = std::min(best_time, time);
        } else if (subflow.is_up()) {
            time_if_waiting = std::min(time_if_waiting, subflow.time_to_deliver(backlog));
        }
    }
    // A slow rail only delays the stream if a fast one could send all the rest in less time.
    if (best == nullptr || best_time <= time_if_waiting) return best;
    best->note_passed_over();
    return nullptr;
}

// Sends the front of `data` as one batch, and returns that part. No data makes one empty packet.
Range Flow::send_data(Subflow& subflow, Range data, size_t max_packets, Urgency urgency,
                      TimePoint now) noexcept {
    const bool is_probe = urgency == Urgency::probe;
    const size_t packet_size =
        is_probe ? std::min(subflow.packet_size(), safe_packet_size) : subflow.packet_size();
    const BlockPool::Block batch = pool_.borrow();
    std::byte* packet = batch.get();
    Range rest = data;
    do {
        const Header header{Header::Kind::data,    subflow.index, peer_,
                            subflow.next_number(), rest.begin,    is_probe};
        std::byte* payload = nullptr;
        if (subflow.arrivals.ack_time() != never) {
            const Acknowledgement ack = take_ack(subflow, now);
            payload = header.put(packet, &ack);
        } else {
            payload = header.put(packet, nullptr);
        }
        const Range piece = rest.first(packet_size - (payload - packet));
        output.read(piece.begin, {payload, piece.size()});
        const std::span whole(packet, payload + piece.size());
        seal(whole, subflow.checksum);
        subflow.note_sent(piece, whole.size(), output, now);
        ++subflow.counters.packets_sent;
        packet += whole.size();
        rest.begin = piece.end;
    } while (!rest.empty() && --max_packets != 0);
    network_.send(subflow, {batch.get(), packet}, packet_size);
    return {data.begin, rest.begin};
}

// A probe repeats the oldest data, which is the likeliest to be missing. It is short enough for any
// path, so its acknowledgement also shows whether long packets are being lost.
void Flow::send_probe(Subflow& subflow, TimePoint now) noexcept {
    const Range data = subflow.is_up() ? Range{output.acknowledged(), output.sent()} : Range{};
    if (!data.empty()) borrow_history();
    send_data(subflow, data, 1, Urgency::probe, now);
    ++subflow.counters.probes;
}

void Flow::send_ack(Subflow& subflow, TimePoint now) noexcept {
    std::array<std::byte, smallest_packet_size> buffer;
    const Acknowledgement ack = take_ack(subflow, now);
    advertised_ready_ = output.flushed();
    const Header header{Header::Kind::data, subflow.index, peer_, Header::unnumbered,
                        advertised_ready_};
    const std::span packet(buffer.data(), header.put(buffer.data(), &ack));
    seal(packet, subflow.checksum);
    ++subflow.counters.packets_sent;
    network_.send(subflow, packet, packet.size());
}

Acknowledgement Flow::take_ack(Subflow& subflow, TimePoint now) noexcept {
    advertised_limit_ = input.limit();
    return subflow.arrivals.take_ack(input, now);
}

void Flow::send_to_all(Header::Kind kind, Bytes payload) noexcept {
    std::array<std::byte, Header::size + sizeof(LastWord)> buffer;
    for (Subflow& subflow : subflows_) {
        const Header header{kind, subflow.index, peer_, Header::unnumbered, output.written()};
        const std::span packet(buffer.data(),
                               std::ranges::copy(payload, header.put(buffer.data(), nullptr)).out);
        seal(packet, subflow.checksum);
        ++subflow.counters.packets_sent;
        network_.send(subflow, packet, packet.size());
    }
}

void Flow::borrow_history() noexcept {
    if (history_) return;
    history_ = pool_.borrow();
    const size_t each =
        std::bit_floor(BlockPool::block_size / sizeof(SentPacket) / subflows_.size());
    auto* const records = reinterpret_cast<SentPacket*>(history_.get());
    for (Subflow& subflow : subflows_) subflow.set_history({records + subflow.index * each, each});
}

}  // namespace dapple::soft::flow
