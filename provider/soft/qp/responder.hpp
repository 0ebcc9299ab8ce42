// The half of a queue pair that executes its peer's requests, in order, and responds to them.
#pragma once

#include "provider/soft/memory/arena.hpp"
#include "provider/soft/qp/shared_queue.hpp"
#include "provider/soft/qp/state.hpp"
#include "provider/soft/qp/unexpected_queue.hpp"

namespace dapple::soft {

class Responder {
public:
    // `wake` is called, under any lock, when resume() would find a receive of `shared`. Throws
    // Failure.
    Responder(QueuePairState& state, const Arena& arena, SoftSharedQueue* shared,
              std::function<void()> wake);

    // A peer that knows nothing of credits gets a longer unexpected queue. Throws Failure.
    void allow_uncredited_sends();

    void add_receive(Cookie& cookie) noexcept {
        receives_.push(cookie);
        ++state_.ack.credits;
    }
    uint32_t receives_held() const noexcept {
        return state_.ack.credits - receives_used_ - unbacked_credits_;
    }
    bool shares_receives() const noexcept { return shared_ != nullptr; }
    // Lets the peer fill the oldest receives itself.
    void grant_receives() noexcept;
    void forget_receive_grants() noexcept { receives_granted_ = receives_used_; }

    // These return Fault::none, or the reason to end the connection.
    Fault on_request(const Frame& frame, uint32_t placed, Bytes rest, EventQueue* held) noexcept;
    // Goes on with what was waiting for a receive.
    Fault resume(EventQueue* held) noexcept;

    void on_credits_wanted(uint32_t credits) noexcept;
    Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                    std::span<iovec> out) noexcept;
    bool wants_input() const noexcept { return unexpected_.size() <= unexpected_limit_; }

    bool is_amid_message() const noexcept { return receive_begun_ || write_offset_ != 0; }
    bool has_unexpected() const noexcept { return !unexpected_.empty(); }
    // Whether the peer has asked for a credit that it has not been sent.
    bool peer_awaits_credit() noexcept {
        return peer_wants_ = peer_wants_ && is_ahead(wanted_, state_.sent_ack.credits);
    }
    bool peer_will_need_credit() const noexcept;

    // Whether receives of the shared queue are set aside for messages that have not begun.
    bool has_reservations() const noexcept {
        return shared_ != nullptr && receives_held() > (receive_begun_ ? 1 : 0);
    }
    // Returns those receives. The peer keeps its credits, and its messages take receives on
    // arrival.
    void release_reservations() noexcept;

    bool has_responses() const noexcept { return responses_queued_ != responses_sent_; }
    // Sends the first queued response, or as much of it as the link takes.
    Step step() noexcept;
    // Why step() has failed.
    Fault response_fault() const noexcept { return response_fault_; }

    const std::optional<Culprit>& culprit() const noexcept { return culprit_; }
    Termination termination(Fault fault) const noexcept;
    // Completes every receive as flushed, or returns it to the shared queue.
    void flush() noexcept;

private:
    struct Response {
        uint64_t value;  // the address to read, or an atomic's result
        uint64_t reply_address;
        uint32_t key;
        uint32_t length;
        uint32_t reply_key;
        bool is_read;
    };
    // The memory that a request from the peer names.
    struct Target {
        Fault fault = Fault::none;
        const Extent* extent = nullptr;  // null for an empty transfer
        iovec span{};

        Sgl sgl() const noexcept {
            return extent != nullptr ? Sgl{{&span, 1}, extent->may_fault} : Sgl{};
        }
    };

    bool has_receive_for(const Frame& frame) noexcept {
        return !frame.uses_receive() || !receives_.empty() ||
               (shared_ != nullptr && claim_shared());
    }
    Fault execute(const Frame& frame, uint32_t placed, Bytes rest, EventQueue* held) noexcept;
    Fault execute_send(const Frame& frame, uint32_t placed, Bytes rest, EventQueue* held) noexcept;
    Fault execute_write(const Frame& frame, uint32_t placed, Bytes rest, EventQueue* held) noexcept;
    void complete_receive(const ReceiveResult& result, EventQueue* held) noexcept;
    void complete_immediate(const Frame& frame, EventQueue* held) noexcept;

    // These are out of line, and take their frames by value, so that the inline callers can keep
    // theirs in registers.
    bool claim_shared() noexcept;
    Fault queue_unexpected(Frame frame, uint32_t placed, Bytes rest) noexcept;
    Fault write_uncached(Frame frame, uint32_t placed, Bytes rest) noexcept;
    Fault queue_response(Frame frame) noexcept;
    Fault fail_receive(Fault fault, EventQueue* held) noexcept;
    Fault invalidate(uint32_t key) noexcept;
    Target locate(FrameType type, uint32_t key, uint64_t address, uint64_t length) noexcept;
    [[gnu::cold]] Fault refuse(Fault fault, uint32_t key, uint64_t address,
                               uint64_t length) noexcept;
    bool may_use(const Extent& extent) const noexcept;

    QueuePairState& state_;
    Fifo<Cookie> receives_;
    uint32_t receives_used_ = first_count;
    // These are in the Send and the Write that are arriving, which a foreign peer may interleave.
    uint32_t message_offset_ = 0;
    uint32_t write_offset_ = 0;
    uint32_t last_write_length_ = 0;
    bool receive_begun_ = false;  // the first receive holds part of a message
    SoftSharedQueue* const shared_;
    UnexpectedQueue unexpected_;
    size_t unexpected_limit_;

    uint32_t wanted_ = first_count;
    bool peer_wants_ = false;
    bool over_watermark_ = false;
    uint32_t unbacked_credits_ = 0;            // their receives have gone back to the shared queue
    uint32_t receives_granted_ = first_count;  // counted as credits are
    SoftSharedQueue::Claimant claimant_;
    const Arena& arena_;

    FrameType failed_type_ = FrameType::send;
    Fault response_fault_ = Fault::none;
    uint32_t responses_queued_ = first_count;
    uint32_t responses_sent_ = first_count;
    uint32_t reads_queued_ = 0;
    uint32_t response_offset_ = 0;
    std::array<Response, max_reads> responses_;
    std::optional<Culprit> culprit_;
};

// Every request from the peer goes through these inline functions. A link that knows a frame's type
// and flags at compile time gets an instance without the cases that cannot arise.

inline Fault Responder::on_request(const Frame& frame, uint32_t placed, Bytes rest,
                                   EventQueue* held) noexcept {
    const Fault fault = unexpected_.empty() && has_receive_for(frame)
                            ? execute(frame, placed, rest, held)
                            : queue_unexpected(frame, placed, rest);
    if (fault != Fault::none) [[unlikely]]
        failed_type_ = frame.type;
    return fault;
}

inline Fault Responder::execute(const Frame& frame, uint32_t placed, Bytes rest,
                                EventQueue* held) noexcept {
    state_.bytes_received += placed + rest.size();
    switch (frame.type) {
        case FrameType::send: return execute_send(frame, placed, rest, held);
        case FrameType::write: return execute_write(frame, placed, rest, held);
        case FrameType::immediate: complete_immediate(frame, held); return Fault::none;
        default: return queue_response(frame);
    }
}

inline Fault Responder::execute_send(const Frame& frame, uint32_t placed, Bytes rest,
                                     EventQueue* held) noexcept {
    const Cookie& receive = *receives_.front();
    const uint64_t end = uint64_t{message_offset_} + frame.length;
    if (end + frame.remaining > receive.length) [[unlikely]]
        return fail_receive(Fault::message_too_long, held);
    const bool invalidates = frame.invalidates && frame.last;
    if (invalidates) [[unlikely]] {
        if (const Fault fault = invalidate(frame.key); fault != Fault::none) return fault;
    }
    const bool placed_by_peer = placed != 0 && rest.empty();
    if (!placed_by_peer && !state_.memory.store(RegionCache::Purpose::receive, receive.kept(),
                                                size_t{message_offset_} + placed, rest, frame.last))
        [[unlikely]] {
        return fail_receive(Fault::bad_receive, held);
    }
    receive_begun_ = !frame.last;
    message_offset_ = frame.last ? 0 : static_cast<uint32_t>(end);
    if (!frame.last) return Fault::none;
    // The peer has completed a Send that it placed, and needs no acknowledgement of it.
    if (placed_by_peer && state_.sent_ack.executed == state_.ack.executed) {
        ++state_.sent_ack.executed;
        if (state_.sent_ack.credits == receives_used_) ++state_.sent_ack.credits;
    }
    complete_receive({invalidates ? Opcode::receive_invalidate : Opcode::receive,
                      static_cast<uint32_t>(end), invalidates ? frame.key : 0, frame.solicited},
                     held);
    return Fault::none;
}

// The check covers the rest of the message too, so that an overrun changes no byte.
inline Fault Responder::execute_write(const Frame& frame, uint32_t placed, Bytes rest,
                                      EventQueue* held) noexcept {
    std::byte* const memory = state_.memory.find_target(frame.key, frame.address,
                                                        uint64_t{frame.length} + frame.remaining);
    if (memory != nullptr) [[likely]] {
        static_cast<void>(scatter(Contiguous{memory}, placed, rest, frame.last));
    } else if (const Fault fault = write_uncached(frame, placed, rest); fault != Fault::none) {
        return fault;
    }
    write_offset_ += frame.length;
    if (!frame.last) return Fault::none;
    last_write_length_ = std::exchange(write_offset_, 0);
    ++state_.ack.executed;
    if (frame.with_immediate) complete_immediate(frame, held);
    return Fault::none;
}

inline void Responder::complete_receive(const ReceiveResult& result, EventQueue* held) noexcept {
    ++state_.ack.executed;
    ++receives_used_;
    state_.endpoint.receives.complete(receives_.pop(), result, held);
}

inline void Responder::complete_immediate(const Frame& frame, EventQueue* held) noexcept {
    complete_receive({Opcode::receive_write_immediate, std::exchange(last_write_length_, 0),
                      frame.immediate, frame.solicited},
                     held);
}

}  // namespace dapple::soft
