// The protocol engine of one reliable connection: a requester and a responder over a link. It has
// no descriptor, clock or thread. Its caller holds the endpoint's lock, feeds it the link's input,
// and decides when it sends.
#pragma once

#include "provider/soft/qp/close_machine.hpp"
#include "provider/soft/qp/requester.hpp"
#include "provider/soft/qp/responder.hpp"

namespace dapple::soft {

// What may stay unsent after QueuePair::flush_output().
enum class Hold : uint8_t {
    nothing,
    acks,        // acknowledgements and credits, for a reply to carry
    everything,  // also what the link has buffered, for the next post to share its system call
};

class QueuePair : NonCopyable {
public:
    // What the queue pairs of one IA share.
    struct Resources {
        KeyTable& keys;
        const Arena& arena;
    };

    // `wake` is as for Responder. Throws Failure.
    QueuePair(Resources resources, const ChannelSpec& spec, const KeyUser& user, uint64_t serial,
              std::function<void()> wake);

    // Throws Failure.
    void open(Link& link, const LinkTraits& traits);

    // -- Input. Each returns Fault::none, or the reason to end the connection.

    Fault on_frame(const Frame& frame, uint32_t placed, Bytes rest, EventQueue* held) noexcept {
        state.order.note_arrival();
        return frame.is_response() ? requester.on_response(frame, placed, rest, held)
                                   : responder.on_request(frame, placed, rest, held);
    }
    Fault on_ack(Ack ack, EventQueue* held) noexcept {
        state.order.note_arrival();
        return requester.on_ack(ack, held);
    }
    Fault on_control(ControlState control, EventQueue* held) noexcept;
    Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                    std::span<iovec> out) noexcept;

    // -- Output

    // Pushes waiting requests and responses, for a bounded time. Returns as the input calls do.
    Fault transmit(EventQueue* held) noexcept;
    // Sends the status and flushes the link, unless `hold` allows them to wait and neither is due.
    // `offers_credits` also sends credits that the peer is about to need.
    void flush_output(Hold hold, bool offers_credits, EventQueue* held) noexcept;

    // A stream never leaves its receiver idle, so acknowledgements are also due by number.
    bool ack_batch_is_due() const noexcept {
        return state.ack.executed - state.sent_ack.executed >= ack_batch;
    }
    // What the peer may have to execute before its next acknowledgement is due.
    Backlog backlog() const noexcept;
    // Output is waiting for room in the link, or for the next transmit().
    bool is_blocked() const noexcept { return blocked_; }
    // The peer could not tell that blocked output was waiting for a poll. It sees nothing of direct
    // access, and a full socket keeps from it the status that says `polling`.
    bool is_blocked_unseen() const noexcept {
        return blocked_ &&
               (was_placing_ || (state.traits.peer_nudges && state.unflushed && !told_of_polling_));
    }
    // The last flush_output() left something for the next.
    bool is_holding() const noexcept { return holds_status_ || state.unflushed; }
    // A new request need not wait behind any other output.
    bool is_clear() const noexcept {
        return !blocked_ && !requester.has_waiting() && !responder.has_responses() &&
               !closer_.closing();
    }
    // Counts the responses and awaited credits sent. The peer has to take them to go on.
    uint32_t replies_sent() const noexcept { return replies_sent_; }

    // These two are as in ControlState.
    void announce(bool streaming, bool polling) noexcept {
        streaming_ = streaming;
        polling_ = polling;
    }
    bool peer_is_polling() const noexcept { return peer_is_polling_; }
    bool peer_is_streaming() const noexcept { return peer_is_streaming_; }

    // -- Disconnecting

    void begin_close() noexcept;
    bool is_closing() const noexcept { return closer_.closing(); }
    // Both sides have drained, so the link can be closed.
    bool has_closed() const noexcept { return closer_.state() == CloseMachine::State::closed; }
    // Completes every request and receive that is left.
    void flush_work() noexcept;

    QueuePairState state;
    Requester requester{state};
    Responder responder;

private:
    static constexpr uint32_t ack_batch = 32;
    // A status that costs a system call has to cover more of a stream.
    static constexpr uint32_t stream_ack_batch = 4 * ack_batch;
    static constexpr uint64_t ack_batch_bytes = 256 * 1024;

    ControlState control() const noexcept;
    bool status_is_due() noexcept;
    void send_status() noexcept;

    bool blocked_ = false;
    bool was_placing_ = false;  // in the last step of transmit()
    bool holds_status_ = false;
    bool responder_is_next_ = false;
    bool streaming_ = false;
    bool polling_ = false;
    bool told_of_polling_ = false;  // by a status that has been flushed
    bool peer_is_streaming_ = false;
    bool peer_is_polling_ = false;
    CloseMachine closer_;
    ControlState sent_control_;
    uint32_t replies_sent_ = first_count;
    uint64_t bytes_acknowledged_ = 0;
};

}  // namespace dapple::soft
