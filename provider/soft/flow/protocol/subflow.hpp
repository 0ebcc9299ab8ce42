// The part of a flow that uses one rail. It has its own packet numbers, round trip and congestion
// window, and recovers from loss as RFC 9002 does. Its acknowledgements return on the same rail.
#pragma once

#include "provider/soft/flow/protocol/estimators.hpp"
#include "provider/soft/flow/protocol/streams.hpp"

namespace dapple::soft::flow {

// What the two ends have agreed for a subflow.
struct SubflowSpec {
    uint16_t packet_size;
    uint32_t peer_buffer;  // how many bytes the peer's rail can hold unread
    Checksum checksum;
    // The handshake came from the same address, so data need not wait for an answer to a probe.
    bool is_proven;
};

struct SubflowCounters {
    uint64_t packets_sent = 0;
    uint64_t packets_received = 0;
    uint64_t resends = 0;
    uint64_t probes = 0;
    uint64_t duplicates = 0;
    uint64_t reordered = 0;
    uint64_t congestion_marks = 0;  // on the packets sent
};

// A packet with data that has been neither acknowledged nor given up.
struct SentPacket {
    TimePoint time;
    uint64_t offset;
    uint32_t bytes_ahead;  // what was in flight, itself included
    uint16_t length;       // of its data
    uint16_t size;         // 0 in a slot that holds no such packet
};

// The numbers that have arrived on a subflow, and when to acknowledge them.
class Arrivals {
public:
    enum class Order : uint8_t { next, after_gap, late, repeated };

    Order note(const Header& packet, size_t length, bool is_marked, TimePoint now) noexcept;
    // Returns when an acknowledgement is due, or `never`.
    TimePoint ack_time() const noexcept { return ack_time_; }
    void ack_at_once() noexcept { ack_time_ = TimePoint::min(); }
    Acknowledgement take_ack(const ReceiveStream& stream, TimePoint now) noexcept;

private:
    Acknowledgement::Numbers numbers_;
    TimePoint highest_arrived_;
    TimePoint ack_time_ = never;
    uint32_t unacknowledged_bytes_ = 0;
    uint32_t marks_ = just_below_wrap<uint32_t>;
};

class Subflow {
public:
    enum class State : uint8_t {
        up,
        silent,  // it carries only probes, since the peer answers elsewhere but not here
        down,    // it has been silent for long enough to tell the user
    };

    Subflow(uint8_t position, const SubflowSpec& spec) noexcept;

    State state() const noexcept { return state_; }
    bool is_up() const noexcept { return state_ == State::up; }
    uint16_t packet_size() const noexcept { return mtu_.packet_size(); }
    uint32_t window() const noexcept { return window_.size(); }
    Duration round_trip() const noexcept { return round_trip_.smoothed(); }
    Duration probe_timeout() const noexcept { return round_trip_.probe_timeout(); }

    // -- Sending

    // The flow lends the ring of sent packets only while it is needed. Its size is a power of two.
    void set_history(std::span<SentPacket> history) noexcept { history_ = history; }
    bool needs_history() const noexcept { return oldest_ != next_; }

    // Returns how many packets of a batch of `bytes` may go now.
    size_t packets_allowed(uint64_t bytes) const noexcept;
    // Predicts how long the acknowledgement of `bytes` more would take.
    Duration time_to_deliver(uint64_t bytes) const noexcept;
    void note_passed_over() noexcept { delivery_.note_passed_over(); }

    uint64_t next_number() const noexcept { return next_; }
    // Records the packet with next_number(). `stream` takes back data for which there is no record.
    void note_sent(Range data, size_t size, SendStream& stream, TimePoint now) noexcept;
    TimePoint last_sent() const noexcept { return last_sent_; }
    bool awaits_ack() const noexcept { return highest_acknowledged_ + 1 < next_; }

    // -- Recovery

    // `ack` names only packets that were sent. Returns when the newest of them was, if this is the
    // first to be heard of it.
    std::optional<TimePoint> on_ack(const Acknowledgement& ack, SendStream& stream,
                                    TimePoint now) noexcept;
    TimePoint loss_time() const noexcept { return loss_time_; }
    void detect_losses(SendStream& stream, TimePoint now) noexcept;
    TimePoint probe_time() const noexcept;
    bool is_probing() const noexcept { return probes_ != 0; }
    void note_probe(TimePoint now) noexcept;

    // -- Failover. A stopped peer is silent on every rail, so silence alone condemns none.

    // The peer has answered, on another rail, a packet that was sent at `sent`.
    void note_peer_alive(TimePoint sent, TimePoint now) noexcept;
    TimePoint failover_time() const noexcept { return failover_time_; }
    // Gives the data in flight back to `stream`, for the other rails to send.
    void fail_over(SendStream& stream, TimePoint now) noexcept;

    const uint8_t index;
    const Checksum checksum;
    Arrivals arrivals;
    SubflowCounters counters;

private:
    SentPacket& sent(uint64_t number) noexcept { return history_[number & (history_.size() - 1)]; }
    void settle(SentPacket& packet) noexcept;
    void give_up_oldest(SendStream& stream) noexcept;

    State state_;
    uint8_t probes_ = 0;  // since the last acknowledgement
    uint32_t in_flight_ = 0;
    uint32_t marks_seen_ = just_below_wrap<uint32_t>;
    std::span<SentPacket> history_;
    uint64_t oldest_ = 1;  // history_ holds the numbers from here to next_
    uint64_t next_ = 1;
    uint64_t highest_acknowledged_ = 0;
    uint64_t revival_number_ = 1;  // its acknowledgement ends a silence
    // A packet with no data has no place in history_, so that an idle flow needs none.
    uint64_t last_ping_number_ = 0;
    SentPacket last_ping_{};

    TimePoint last_sent_{};
    TimePoint waiting_since_{};  // the probe timeout counts from here
    TimePoint first_probe_{};
    TimePoint loss_time_ = never;
    TimePoint failover_time_ = never;

    RoundTrip round_trip_;
    CongestionWindow window_;
    DeliveryTime delivery_;
    PathMtu mtu_;
};

// The wait before a retry, when `count` of them have gone unanswered.
Duration backed_off(Duration timeout, uint32_t count) noexcept;

}  // namespace dapple::soft::flow
