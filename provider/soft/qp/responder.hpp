// The half of a connection that executes its peer's requests, in order, and answers them.
#pragma once

#include "provider/soft/context.hpp"
#include "provider/soft/memory/arena.hpp"
#include "provider/soft/qp/shared_queue.hpp"
#include "provider/soft/stash.hpp"

namespace dapple::soft {

class Responder {
public:
    Responder(Context& context, const Arena& arena, SoftSharedQueue* shared) noexcept
        : context_(context), arena_(arena), shared_(shared) {}

    void add_receive(Cookie& cookie) noexcept {
        receives_.push(cookie);
        ++context_.ack.credits;
    }
    uint32_t receives_held() const noexcept { return context_.ack.credits - receives_used_; }
    // Whether frames are waiting for a receive.
    bool stalled() const noexcept { return !stash_.empty(); }
    // Whether the peer has asked for a credit that it has not been told of, or is likely to.
    bool peer_awaits_credit() const noexcept { return is_ahead(wanted_, context_.told.credits); }
    bool peer_will_need_credit() const noexcept;

    // These give Fault::none, or the reason to end the connection.
    Fault on_request(const Frame& frame, uint32_t placed, Bytes rest) noexcept;
    Fault on_wanted(uint32_t credits) noexcept;
    // Goes on with what was waiting for a receive.
    Fault resume() noexcept;
    Spans destination(const Frame& frame, uint32_t offset, uint32_t length,
                      std::span<iovec> out) noexcept;

    // In place of on_request(), when it is calm, for a message that is here whole; in express.hpp.
    bool is_calm() const noexcept {
        return message_offset_ == 0 && stash_.empty() && shared_ == nullptr;
    }
    bool try_express(const Frame& frame, Bytes payload, EventQueue* held) noexcept;

    bool has_answers() const noexcept { return answers_queued_ != answers_sent_; }
    Step step() noexcept;

    // The type of the last frame that it executed, or failed to.
    FrameType current_verb() const noexcept { return current_verb_; }
    // While set, peers are offered direct access to any memory that they use, not only mapped.
    void set_passive(bool passive) noexcept {
        passive_ = passive;
        context_.known[Context::target] = {};
    }
    void flush() noexcept;

    SoftSharedQueue::Claimant claimant;

private:
    struct Answer {
        uint64_t value;  // the address to read, or an atomic's result
        uint64_t reply_address;
        uint32_t key;
        uint32_t length;
        uint32_t reply_key;
        bool is_read;
    };

    bool is_ready_for(const Frame& frame) noexcept;
    bool claim_shared() noexcept;
    Fault execute(const Frame& frame, uint32_t placed, Bytes rest) noexcept;
    Fault execute_send(const Frame& frame, uint32_t placed, Bytes rest) noexcept;
    Fault execute_write(const Frame& frame, uint32_t placed, Bytes rest) noexcept;
    Fault execute_answered(const Frame& frame) noexcept;
    Fault resolve_receive(const Frame& frame, LocalSpans& out) noexcept;
    Fault invalidate(uint32_t key) noexcept;
    Fault access(uint32_t key, uint64_t address, uint32_t length, uint32_t privilege,
                 std::byte*& memory) noexcept;
    void use_receive(const ReceiveResult& arrival, EventQueue* held) noexcept {
        ++context_.ack.executed;
        // Keeps `wanted_` from falling half a wrap behind.
        if (!is_ahead(wanted_, ++receives_used_)) wanted_ = receives_used_;
        context_.endpoint.receives.complete(receives_.pop(), arrival, held);
    }
    void complete_receive(const ReceiveResult& arrival) noexcept;
    void complete_immediate(const Frame& frame) noexcept;

    Context& context_;
    const Arena& arena_;
    SoftSharedQueue* const shared_;
    Fifo<Cookie> receives_;
    uint32_t receives_used_ = 0;
    uint32_t wanted_ = 0;
    uint32_t last_signalled_ = 0;
    uint32_t message_offset_ = 0;  // in the Send or Write that is arriving
    uint32_t last_write_length_ = 0;
    FrameType current_verb_ = FrameType::send;
    bool passive_ = true;
    bool over_watermark_ = false;
    Stash stash_;

    uint32_t answers_queued_ = 0;
    uint32_t answers_sent_ = 0;
    uint32_t answer_offset_ = 0;
    std::array<Answer, max_reads> answers_;
};

}  // namespace dapple::soft
