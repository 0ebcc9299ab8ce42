#include "provider/soft/flow/protocol/subflow.hpp"

namespace dapple::soft::flow {
namespace {

using namespace std::chrono_literals;

// A short packet takes about this much of a socket's buffer, in the proportion of a full one.
constexpr uint32_t cost_of(size_t size) { return std::max<uint32_t>(size, 512); }

// The window never admits this few packets, so the history is the limit only for wide ones.
constexpr size_t history_kept_for_probes = 16;

}  // namespace

Duration backed_off(Duration timeout, uint32_t count) noexcept {
    constexpr Duration longest = 500ms;
    constexpr uint32_t max_doublings = 16;
    return std::max(timeout, std::min(timeout * (1 << std::min(count, max_doublings)), longest));
}

// ---- Receiving

Arrivals::Order Arrivals::note(const Header& packet, size_t length, bool is_marked,
                               TimePoint now) noexcept {
    const Range number{packet.number, packet.number + 1};
    const uint64_t expected = numbers_.empty() ? 1 : numbers_.back().end;
    Order order = packet.number == expected ? Order::next : Order::after_gap;
    if (packet.number < expected) {
        order = numbers_.contains(number) ? Order::repeated : Order::late;
    } else {
        highest_arrived_ = now;
    }
    numbers_.insert_forgetting(number);
    marks_ += is_marked && order != Order::repeated ? 1 : 0;

    // A message that fills two packets is acknowledged at once, since the window may be that small.
    constexpr uint32_t max_unacknowledged = 2 * safe_packet_size;
    unacknowledged_bytes_ += cost_of(length);
    if (order != Order::next || is_marked || packet.wants_prompt_ack ||
        unacknowledged_bytes_ >= max_unacknowledged) {
        ack_at_once();
    } else {
        ack_time_ = std::min(ack_time_, now + max_ack_delay);
    }
    return order;
}

Acknowledgement Arrivals::take_ack(const ReceiveStream& stream, TimePoint now) noexcept {
    ack_time_ = never;
    unacknowledged_bytes_ = 0;
    return {.received = stream.received(),
            .room = static_cast<uint32_t>(stream.limit() - stream.received()),
            .marks = marks_,
            .delay_us = static_cast<uint32_t>(
                std::clamp<int64_t>((now - highest_arrived_) / 1us, 0, UINT32_MAX)),
            .numbers = numbers_};
}

// ---- Sending

Subflow::Subflow(uint8_t position, const SubflowSpec& spec) noexcept
    : index(position),
      checksum(spec.checksum),
      state_(spec.is_proven ? State::up : State::silent),
      window_(std::clamp<uint32_t>(spec.peer_buffer, 2 * spec.packet_size, StreamBuffer::capacity),
              spec.packet_size),
      mtu_(spec.packet_size) {}

// Each batch costs a system call, so a window that has opened only a little is left to open more.
size_t Subflow::packets_allowed(uint64_t bytes) const noexcept {
    const uint32_t room = window() - std::min(in_flight_, window());
    const uint64_t worth_sending = std::min<uint64_t>({bytes, window() / 4, max_batch_size});
    const size_t records = next_ - oldest_ + history_kept_for_probes;
    if (!is_up() || room < cost_of(worth_sending) || records >= history_.size()) return 0;
    return std::min<size_t>({(room + packet_size() - 1) / packet_size(), history_.size() - records,
                             max_batch_size / packet_size(), max_batch_packets});
}

Duration Subflow::time_to_deliver(uint64_t bytes) const noexcept {
    return delivery_.behind(in_flight_ + bytes) + probes_ * probe_timeout();
}

void Subflow::note_sent(Range data, size_t size, SendStream& stream, TimePoint now) noexcept {
    if (!awaits_ack()) waiting_since_ = now;
    last_sent_ = now;
    if (needs_history() && next_ - oldest_ == history_.size()) give_up_oldest(stream);
    if (data.empty()) {
        last_ping_number_ = next_;
        last_ping_ = {.time = now, .offset = 0, .bytes_ahead = in_flight_, .length = 0, .size = 0};
        if (needs_history()) {
            sent(next_) = last_ping_;
        } else {
            ++oldest_;
        }
    } else {
        in_flight_ += cost_of(size);
        sent(next_) = {now, data.begin, in_flight_, static_cast<uint16_t>(data.size()),
                       static_cast<uint16_t>(size)};
    }
    ++next_;
}

// ---- Recovery

void Subflow::settle(SentPacket& packet) noexcept {
    in_flight_ -= cost_of(std::exchange(packet.size, 0));
}

void Subflow::give_up_oldest(SendStream& stream) noexcept {
    SentPacket& packet = sent(oldest_++);
    if (packet.size == 0) return;
    stream.note_lost({packet.offset, packet.offset + packet.length});
    settle(packet);
}

std::optional<TimePoint> Subflow::on_ack(const Acknowledgement& ack, SendStream& stream,
                                         TimePoint now) noexcept {
    if (ack.numbers.empty()) return std::nullopt;
    const uint64_t highest = ack.numbers.back().end - 1;
    const bool is_news = highest > highest_acknowledged_;
    std::optional<SentPacket> newest;
    if (is_news && highest >= oldest_) {
        newest = sent(highest);
    } else if (is_news && highest == last_ping_number_) {
        newest = last_ping_;
    }

    const uint32_t was_in_flight = in_flight_;
    for (const Range& range : ack.numbers.ranges()) {
        for (uint64_t number = std::max(range.begin, oldest_); number < range.end; ++number) {
            SentPacket& packet = sent(number);
            if (packet.size == 0) continue;
            mtu_.on_acknowledged(packet.size);
            settle(packet);
        }
    }
    if (is_news) highest_acknowledged_ = highest;
    if (is_news && (is_up() || highest >= revival_number_)) {
        state_ = State::up;
        probes_ = 0;
        waiting_since_ = now;
        failover_time_ = never;
    }
    if (newest) {
        const Duration elapsed = now - newest->time;
        const Duration delay = std::chrono::microseconds(ack.delay_us);
        const Duration sample =
            std::max<Duration>(delay < elapsed ? elapsed - delay : elapsed, 1us);
        round_trip_.add(sample);
        delivery_.add(sample, newest->bytes_ahead);
        if (const auto marks = static_cast<int32_t>(ack.marks - marks_seen_); marks > 0) {
            marks_seen_ = ack.marks;
            counters.congestion_marks += marks;
            window_.on_congestion(newest->time, now, packet_size());
        }
        window_.on_acknowledged(was_in_flight - in_flight_, was_in_flight, newest->time,
                                packet_size());
    }
    detect_losses(stream, now);
    mtu_.reconsider(now);
    return newest ? std::optional(newest->time) : std::nullopt;
}

// RFC 9002, section 6.1.
void Subflow::detect_losses(SendStream& stream, TimePoint now) noexcept {
    constexpr uint64_t reordering_allowed = 3;
    loss_time_ = never;
    for (; needs_history(); give_up_oldest(stream)) {
        const SentPacket& packet = sent(oldest_);
        if (packet.size == 0) continue;
        if (oldest_ > highest_acknowledged_) return;
        const TimePoint overdue = packet.time + round_trip_.loss_delay();
        if (oldest_ + reordering_allowed > highest_acknowledged_ && now < overdue) {
            loss_time_ = overdue;
            return;
        }
        window_.on_congestion(packet.time, now, packet_size());
        mtu_.on_lost(packet.size, packet.time, now);
    }
}

TimePoint Subflow::probe_time() const noexcept {
    if (!awaits_ack()) return is_up() ? never : waiting_since_;
    return waiting_since_ + backed_off(probe_timeout(), probes_);
}

void Subflow::note_probe(TimePoint now) noexcept {
    // By then the path has been silent for over two hundred probe timeouts.
    constexpr uint8_t probes_of_an_outage = 8;
    if (probes_ == 0) first_probe_ = now;
    if (probes_ != UINT8_MAX) ++probes_;
    if (probes_ == probes_of_an_outage) window_.restart(packet_size());
    waiting_since_ = now;
}

// ---- Failover

void Subflow::note_peer_alive(TimePoint sent, TimePoint now) noexcept {
    // A peer that has just woken answers on one rail a little before the next.
    constexpr Duration least_patience = 500us;
    constexpr Duration silence_worth_reporting = 100ms;
    constexpr uint8_t probes_worth_reporting = 5;
    if (probes_ == 0 || sent < first_probe_) return;
    if (is_up()) {
        failover_time_ = std::min(failover_time_, now + std::max(round_trip(), least_patience));
    } else if (probes_ >= probes_worth_reporting && sent - first_probe_ > silence_worth_reporting) {
        state_ = State::down;
    }
}

void Subflow::fail_over(SendStream& stream, TimePoint now) noexcept {
    while (needs_history()) give_up_oldest(stream);
    window_.on_congestion(now, now, packet_size());
    state_ = State::silent;
    revival_number_ = next_ - 1;
    failover_time_ = loss_time_ = never;
}

}  // namespace dapple::soft::flow
