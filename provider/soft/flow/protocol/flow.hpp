// One end of a reliable byte stream over one to eight rails that lose, repeat and reorder packets.
// It is a state machine with no descriptor, clock, lock or thread, so a simulator can drive it.
//
// Every rail carries pieces of the one stream. A piece that is lost, or whose rail falls silent, is
// sent again on whichever rail is quickest, and the receiver drops what it already has.
#pragma once

#include <vector>

#include "provider/soft/flow/protocol/subflow.hpp"

namespace dapple::soft::flow {

class Flow : NonCopyable {
public:
    class Network {
    public:
        // Sends consecutive packets, which have `packet_size` bytes each but for the last. It may
        // lose any of them.
        virtual void send(const Subflow& subflow, Bytes packets, size_t packet_size) noexcept = 0;
        virtual void on_state_changed(const Subflow& subflow, Subflow::State before) noexcept = 0;

    protected:
        ~Network() = default;
    };

    struct Timeouts {
        Duration peer;    // a peer that is silent for this long is given up
        Duration linger;  // and so is one that takes no data for this long after close()
    };

    enum class State : uint8_t {
        unopened,
        open,
        closing,  // close() was called, and the peer has yet to confirm that it has everything
        // In the states from here on, the flow sends nothing more.
        closed,          // the peer has confirmed that, or is gone
        closed_by_peer,  // its whole stream has arrived
        reset,           // the peer no longer has the connection, or its process has gone
        timed_out,
    };

    // What an end says as it closes. It reaches the other end's reader after the whole stream.
    using LastWord = std::array<std::byte, 12>;

    // Throws Failure.
    Flow(Network& network, Buffers& buffers, ConnectionId id, std::span<const SubflowSpec> subflows,
         Timeouts timeouts);

    // Until this call the flow ignores packets and sends none.
    void open(TimePoint now) noexcept;
    // Ends both streams. The flow goes on until the peer has all that was committed.
    void close(const LastWord& last_word, TimePoint now) noexcept;
    // Ends the flow now, and tells the peer once.
    void abort() noexcept;

    // -- Events. After any of them, or any use of the streams, call transmit() and then deadline().

    // Returns false if the packet breaks the protocol, and has therefore been dropped.
    bool on_packet(const Packet& packet, bool is_marked, TimePoint now) noexcept;
    // The peer's host has reported that nothing listens at a subflow's port.
    void on_refused(size_t subflow, TimePoint now) noexcept;
    // Packets that have arrived should be given to the flow first, as they may make this needless.
    void on_timer(TimePoint now) noexcept;

    void transmit(TimePoint now) noexcept;
    // Returns when on_timer() is next needed, or `never`.
    TimePoint deadline() const noexcept;

    State state() const noexcept { return state_; }
    bool is_active() const noexcept { return state_ == State::open || state_ == State::closing; }
    bool has_ended() const noexcept { return state_ >= State::closed; }
    // Whether the peer has said that it has more of the stream ready than has arrived.
    bool expects_input() const noexcept { return input.received() < peer_has_ready_; }
    // This needs State::closed_by_peer.
    const LastWord& peers_last_word() const noexcept { return last_word_; }
    std::span<const Subflow> subflows() const noexcept { return subflows_; }

    // The user may have these until close().
    SendStream output;
    ReceiveStream input;

private:
    enum class Urgency : uint8_t { ordinary, probe };

    bool on_ack(Subflow& subflow, Bytes bytes, TimePoint now) noexcept;
    void on_data(Subflow& subflow, const Packet& packet, bool is_marked, TimePoint now) noexcept;
    bool on_close(const Packet& packet) noexcept;
    void end(State state) noexcept;

    void send_stream(TimePoint now) noexcept;
    Subflow* choose_subflow(Range data) noexcept;
    Range send_data(Subflow& subflow, Range data, size_t max_packets, Urgency urgency,
                    TimePoint now) noexcept;
    void send_ack(Subflow& subflow, TimePoint now) noexcept;
    void send_to_all(Header::Kind kind, Bytes payload) noexcept;
    Acknowledgement take_ack(Subflow& subflow, TimePoint now) noexcept;
    void send_probe(Subflow& subflow, TimePoint now) noexcept;
    void borrow_history() noexcept;

    void probe_for_silence(Subflow& silent, TimePoint now) noexcept;
    void fail_over(Subflow& subflow, TimePoint now) noexcept;
    TimePoint probe_time(const Subflow& subflow) const noexcept;
    TimePoint keepalive_time() const noexcept;
    TimePoint close_time() const noexcept;
    TimePoint give_up_time() const noexcept;

    Network& network_;
    BlockPool& pool_;
    const BlockPool::Reservation reservation_;
    const ConnectionId peer_;
    const Timeouts timeouts_;
    std::vector<Subflow> subflows_;
    BlockPool::Block history_;  // the subflows share it while data is in flight

    State state_ = State::unopened;
    uint8_t closes_sent_ = 0;
    uint8_t unanswered_probes_ = 0;
    bool has_dropped_data_ = false;  // for want of memory, since the reader last made room
    LastWord last_word_{};           // this end's while it is closing, and otherwise the peer's
    uint64_t peers_length_ = UINT64_MAX;  // of its stream, once it has closed
    uint64_t advertised_limit_ = StreamBuffer::capacity;
    uint64_t advertised_ready_ = 0;
    uint64_t peer_has_ready_ = 0;

    TimePoint last_heard_;
    TimePoint last_probe_;
    TimePoint last_data_;      // sent or received
    TimePoint last_progress_;  // the call of close(), or any later acknowledgement of data
    TimePoint last_close_;
};

}  // namespace dapple::soft::flow
