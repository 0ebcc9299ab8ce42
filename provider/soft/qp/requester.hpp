// The half of a connection that sends its consumer's requests and completes them, in order.
#pragma once

#include "provider/soft/context.hpp"

namespace dapple::soft {

struct RequestScratch {
    uint64_t address;
    uint64_t operand;
    uint64_t swap;
    uint32_t key;
    uint32_t sequence;  // the peer's count of executed requests once it has done this one
    uint32_t window_cost;
    uint32_t unused;
};

class Requester {
public:
    explicit Requester(Context& context) noexcept : context_(context) {}

    bool supports(Opcode opcode) const noexcept;
    void enqueue(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    // A request that came too late for a graceful disconnect: it only waits to be flushed.
    void set_aside(Cookie& cookie) noexcept { late_.push(cookie); }

    bool has_waiting() const noexcept { return !waiting_.empty(); }
    bool has_in_flight() const noexcept { return !in_flight_.empty(); }
    // The credits to ask the peer for.
    uint32_t wanted() const noexcept { return wanted_; }

    Step step() noexcept;
    // In place of enqueue() and step(), when it is calm and the link is free; in express.hpp.
    enum class Express : uint8_t { no, pushed, placed };
    bool is_calm() const noexcept { return waiting_.empty() && answers_due_ == 0; }
    template <typename Short>
    Express try_express(Short& link, Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
                        const Operands* operands) noexcept;

    // Takes the acknowledgement of a lone suppressed request without completing it yet, so that
    // the message that carried it is delivered sooner. catch_up() must follow before long.
    bool note_flow(Ack ack) noexcept {
        const Cookie* const first = in_flight_.front();
        if (first == nullptr || first->next != nullptr ||
            !first->has(DAT_COMPLETION_SUPPRESS_FLAG) || ack.executed != sequence_ ||
            !waiting_.empty()) {
            return false;
        }
        peer_ = ack;
        return behind_ = true;
    }
    void catch_up() noexcept {
        if (behind_) retire();
    }

    // These give Fault::none, or the reason to end the connection.
    Fault on_ack(Ack ack) noexcept;
    Fault on_response(const Frame& frame, uint32_t placed, Bytes rest) noexcept;
    Spans destination(const Frame& frame, uint32_t offset, uint32_t length,
                      std::span<iovec> out) noexcept;

    // The first request that the peer has not executed is to complete with `status`.
    void blame_next(DAT_DTO_COMPLETION_STATUS status) noexcept;
    // Completes everything: as flushed, but for a request that has been blamed.
    void flush() noexcept;

private:
    // Where the first waiting request has got to.
    enum class Stage : uint8_t { unstarted, pushing, placing };

    template <typename Short>
    Express express_message(Short& link, Cookie& cookie, const DAT_LMR_TRIPLET& segment,
                            const Frame& frame) noexcept;
    template <typename Short>
    Express express_one_sided(Short& link, Cookie& cookie, const DAT_LMR_TRIPLET& segment,
                              const Frame& frame) noexcept;
    Express expressed(Cookie& cookie, uint32_t requests, uint32_t window_cost) noexcept;
    bool may_start(Cookie& cookie) noexcept;
    bool take_credit(Cookie& cookie) noexcept;
    std::optional<Step> try_placing(Cookie& cookie, const Frame& frame, Spans local) noexcept;
    void launched(Cookie& cookie) noexcept;
    Cookie* answered_request(const Frame& response) noexcept;
    void complete_first() noexcept;
    void retire() noexcept;
    void blame(Cookie& cookie, DAT_DTO_COMPLETION_STATUS status) noexcept;

    Context& context_;
    Fifo<Cookie> waiting_;
    Fifo<Cookie> in_flight_;
    Stage stage_ = Stage::unstarted;
    uint32_t offset_ = 0;
    uint32_t sequence_ = 0;
    Ack peer_;

    uint32_t credits_needed_ = 0;  // by every request posted
    uint32_t credits_used_ = 0;    // by those started
    uint32_t wanted_ = 0;
    uint32_t window_used_ = 0;
    uint32_t reads_out_ = 0;
    uint32_t answers_due_ = 0;  // reads and atomics
    uint32_t answer_offset_ = 0;
    bool last_was_one_sided_ = false;
    bool behind_ = false;

    Fifo<Cookie> late_;
    const Cookie* culprit_ = nullptr;
    DAT_DTO_COMPLETION_STATUS culprit_status_ = DAT_DTO_ERR_FLUSHED;
};

}  // namespace dapple::soft
