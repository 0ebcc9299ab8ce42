// The half of a queue pair that sends its consumer's requests and completes them, in order.
//
// Here and in the responder, `held` is the EVD whose lock the caller holds, or null.
#pragma once

#include "provider/soft/qp/credit_request.hpp"
#include "provider/soft/qp/state.hpp"

namespace dapple::soft {

// The transport's part of a request's cookie.
struct RequestContext {
    uint64_t address;
    uint64_t operand;
    uint64_t swap;
    uint32_t key;
    uint32_t sequence;    // the peer's count of executed requests once it has done this one
    uint32_t eager_cost;  // what it holds of eager_limit
    uint32_t unused;
};

class Requester {
public:
    explicit Requester(QueuePairState& state) noexcept : state_(state) {}

    bool supports(Opcode opcode) const noexcept;

    // Issues a request of one segment without queuing it, which needs !has_waiting(). Returns
    // Step::sent or Step::placed; after any other, the request is still to be enqueued.
    template <typename LinkT>
    Step post(LinkT& link, Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
              const Operands* operands) noexcept;
    void enqueue(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    // Takes a request that came too late for a disconnect, and only waits to be flushed.
    void set_aside(Cookie& cookie) noexcept { late_.push(cookie); }
    // Issues the first waiting request, or as much of it as the link takes.
    Step step(EventQueue* held) noexcept;
    // Makes the requests in flight wait again, if the link can take them all back and place them.
    bool retract() noexcept;
    bool can_retract() noexcept;

    bool has_waiting() const noexcept { return !waiting_.empty(); }
    bool has_in_flight() const noexcept {
        return (!in_flight_.empty() && peer_.executed != sequence_) || responses_due_ != 0;
    }
    bool is_placing() const noexcept { return stage_ == Stage::placing; }
    bool awaits_response() const noexcept { return responses_due_ != 0; }
    uint32_t credits_wanted() const noexcept { return credit_request_.wanted(); }
    // The requests in flight, as if all were as long as the oldest.
    Backlog backlog() const noexcept;
    // Changes while requests are sent, placed or answered.
    uint64_t progress() const noexcept { return bytes_moved_ + peer_.executed; }

    // The oldest request that the peer has not executed.
    struct Oldest {
        Cookie& cookie;
        bool sent;
        bool lacks_credit;  // it needs a receive that the peer has not told of
    };
    std::optional<Oldest> oldest() const noexcept;
    // The peer's memory that a request names, if that has been recorded.
    static std::optional<KeyedAddress> target_of(Cookie& cookie) noexcept;
    std::optional<Culprit> culprit() const noexcept;

    // on_ack() and on_response() return Fault::none, or the reason to end the connection.
    Fault on_ack(Ack ack, EventQueue* held) noexcept;
    Fault on_response(const Frame& frame, uint32_t placed, Bytes rest, EventQueue* held) noexcept;
    Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                    std::span<iovec> out) noexcept;
    // Completes the request that on_ack() has left for later, if there is one.
    void finish_retiring(EventQueue* held) noexcept {
        if (retire_due_) retire(held);
    }

    // Gives `status` to the first request that the peer has not executed, for flush() to report.
    void blame_next(DAT_DTO_COMPLETION_STATUS status) noexcept;
    // Completes every request, as flushed unless it has been blamed.
    void flush() noexcept;

private:
    // How the first waiting request has been sent so far.
    enum class Stage : uint8_t { unstarted, pushing, placing };

    static RequestContext& context_of(Cookie& cookie) noexcept {
        return cookie.scratch<RequestContext>();
    }
    static constexpr bool needs_response(Opcode opcode) {
        return opcode == Opcode::read || opcode == Opcode::fetch_add ||
               opcode == Opcode::compare_swap;
    }
    static constexpr RegionCache::Purpose purpose_of(Opcode opcode) {
        return needs_response(opcode) ? RegionCache::Purpose::result : RegionCache::Purpose::source;
    }
    static void record(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    static Frame frame_of(const Cookie& cookie, Opcode opcode, uint32_t length,
                          const Operands* operands) noexcept;
    static Frame frame_of(Cookie& recorded) noexcept;

    bool may_start(const Cookie& cookie, Opcode opcode) const noexcept;
    bool waiting_pays(const Frame& frame) const noexcept;
    template <typename LinkT, typename Local>
    Step issue(LinkT& link, Cookie& cookie, const Frame& frame, const Local& local, Stage& stage,
               uint32_t& offset) noexcept;
    void launch(Cookie& cookie, const Frame& frame, uint32_t eager_cost) noexcept;
    Cookie* request_for(const Frame& response) const noexcept;
    void complete_first(EventQueue* held) noexcept;
    [[gnu::noinline]] void retire(EventQueue* held) noexcept;
    void blame(Cookie& cookie, DAT_DTO_COMPLETION_STATUS status) noexcept;

    QueuePairState& state_;
    Fifo<Cookie> in_flight_;
    Ack peer_;
    uint32_t sequence_ = first_count;
    uint32_t credits_used_ = first_count;
    uint32_t eager_used_ = 0;
    uint32_t responses_due_ = 0;  // for Reads and atomics
    uint32_t reads_due_ = 0;
    bool retire_due_ = false;

    Fifo<Cookie> waiting_;
    Stage stage_ = Stage::unstarted;
    uint32_t offset_ = 0;
    uint32_t receives_needed_ = 0;  // by the waiting requests
    CreditRequest credit_request_;
    uint32_t response_offset_ = 0;
    uint64_t bytes_moved_ = 0;

    Fifo<Cookie> late_;
    Cookie* blamed_ = nullptr;
    DAT_DTO_COMPLETION_STATUS blamed_status_ = DAT_DTO_ERR_FLUSHED;
};

inline void Requester::record(Cookie& cookie, Segments segments,
                              const Operands* operands) noexcept {
    cookie.keep(segments);
    if (operands == nullptr) return;
    RequestContext& context = context_of(cookie);
    context.address = operands->remote_address;
    context.key = operands->remote_key;
    context.operand = operands->operand;
    context.swap = operands->swap;
}

inline Frame Requester::frame_of(const Cookie& cookie, Opcode opcode, uint32_t length,
                                 const Operands* operands) noexcept {
    const bool solicited = cookie.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG);
    if (opcode == Opcode::send || opcode == Opcode::send_invalidate) {
        const bool invalidates = opcode == Opcode::send_invalidate;
        return {.type = FrameType::send,
                .solicited = solicited,
                .invalidates = invalidates,
                .length = length,
                .key = invalidates ? cookie.immediate : 0};
    }
    Frame frame{.type = opcode == Opcode::read ? FrameType::read : FrameType::write,
                .length = length,
                .key = operands->remote_key,
                .address = operands->remote_address};
    if (opcode == Opcode::write_immediate) {
        frame.with_immediate = true;
        frame.solicited = solicited;
        frame.immediate = cookie.immediate;
    } else if (opcode == Opcode::fetch_add || opcode == Opcode::compare_swap) {
        frame.type = opcode == Opcode::fetch_add ? FrameType::fetch_add : FrameType::compare_swap;
        frame.length = 0;
        frame.operand = operands->operand;
        frame.swap = operands->swap;
    }
    return frame;
}

// The peer reads a Read's data only as it sends the response, so any request that could change that
// data waits here for the response (guarantee 3).
inline bool Requester::may_start(const Cookie& cookie, Opcode opcode) const noexcept {
    if (responses_due_ == 0) [[likely]]
        return true;
    if (cookie.has(DAT_COMPLETION_BARRIER_FENCE_FLAG)) return false;
    if (reads_due_ != 0 && opcode != Opcode::read) return false;
    return responses_due_ < max_reads || !needs_response(opcode);
}

// A request cannot be placed while others are in flight, since it would overtake them. Waiting for
// them pays for a long transfer, and for a stream that would otherwise never stop being pushed.
inline bool Requester::waiting_pays(const Frame& frame) const noexcept {
    const Opcode previous = in_flight_.back().opcode;
    return frame.length > eager_limit || previous == Opcode::write || needs_response(previous);
}

inline void Requester::launch(Cookie& cookie, const Frame& frame, uint32_t eager_cost) noexcept {
    RequestContext& context = context_of(cookie);
    context.sequence = sequence_ += frame.with_immediate ? 2 : 1;
    context.eager_cost = eager_cost;
    eager_used_ += eager_cost;
    if (frame.uses_receive()) {
        ++credits_used_;
        return;
    }
    state_.count(TrafficCounter::ring_placements);
    responses_due_ += frame.needs_response() ? 1 : 0;
    reads_due_ += frame.type == FrameType::read ? 1 : 0;
}

// Every request goes through here. post() instantiates it for one segment on the fastest kind of
// link, and step() for a list on any link.
template <typename LinkT, typename Local>
Step Requester::issue(LinkT& link, Cookie& cookie, const Frame& frame, const Local& local,
                      Stage& stage, uint32_t& offset) noexcept {
    const uint32_t credits_needed = credits_used_ + (frame.uses_receive() ? 1 : 0);
    const Link::Reach reach =
        stage == Stage::pushing ? Link::Reach::none : link.reach(frame, credits_needed);
    if (reach != Link::Reach::none) {
        finish_retiring(nullptr);
        if (in_flight_.empty()) {
            state_.order.note_departure();
            const Link::Placed placed = link.place(frame, local, offset, state_.ack);
            if (placed == Link::Placed::partly) {
                stage = Stage::placing;
                return Step::blocked;
            }
            if (placed != Link::Placed::no) {
                state_.count(reach == Link::Reach::mapped ? TrafficCounter::mapped_placements
                                                          : TrafficCounter::direct_placements);
                if (!frame.uses_receive()) return Step::placed;
                launch(cookie, frame, 0);
                if (is_ahead(credits_used_, peer_.credits)) peer_.credits = credits_used_;
                if (placed == Link::Placed::unconfirmed) return Step::sent;
                peer_.executed = sequence_;
                return Step::placed;
            }
        } else if (reach == Link::Reach::mapped && waiting_pays(frame)) {
            return Step::idle;
        }
    }
    if (stage != Stage::pushing) {
        stage = Stage::unstarted;
        offset = 0;
    }

    // A request goes freely if the peer has a receive for it and for all before it. Otherwise the
    // peer may have to queue it, which eager_limit bounds (guarantee 4).
    uint64_t eager_cost = 0;
    if (is_ahead(credits_needed, peer_.credits) && state_.traits.flow_control) {
        eager_cost = eager_overhead + (frame.has_payload() ? uint64_t{frame.length} : 0);
        if (eager_used_ + eager_cost > eager_limit) [[unlikely]]
            return Step::no_credit;
    }
    const Link::Pushed pushed = state_.push(link, frame, local, offset);
    if (pushed != Link::Pushed::wholly) [[unlikely]] {
        if (offset != 0) stage = Stage::pushing;
        return pushed == Link::Pushed::partly ? Step::blocked : Step::failed;
    }
    launch(cookie, frame, static_cast<uint32_t>(eager_cost));
    return Step::sent;
}

// Given Contiguous memory, a link takes a whole message or none of it.
template <typename LinkT>
Step Requester::post(LinkT& link, Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
                     const Operands* operands) noexcept {
    if (!may_start(cookie, opcode)) [[unlikely]]
        return Step::idle;
    std::byte* const data = state_.memory.find(purpose_of(opcode), segment);
    if (data == nullptr) [[unlikely]]
        return Step::idle;
    const Frame frame = frame_of(cookie, opcode, segment.segment_length, operands);
    Stage stage = Stage::unstarted;
    uint32_t offset = 0;
    const Step step = issue(link, cookie, frame, Contiguous{data}, stage, offset);
    if (step == Step::placed) {
        state_.endpoint.requests.complete_at_once(cookie);
    } else if (step == Step::sent) [[likely]] {
        // Only a response or a retraction reads the request again.
        if (!frame.uses_receive()) record(cookie, {&segment, 1}, operands);
        in_flight_.push(cookie);
    }
    return step;
}

inline Fault Requester::on_ack(Ack ack, EventQueue* held) noexcept {
    // Link::probe() can deliver an Ack ahead of older ones.
    if (is_ahead(ack.credits, peer_.credits)) peer_.credits = ack.credits;
    if (!is_ahead(ack.executed, peer_.executed)) return Fault::none;
    // The first half of a Write with immediate data may be executed while it is still being pushed.
    if (is_ahead(ack.executed, sequence_) &&
        (stage_ != Stage::pushing || ack.executed != sequence_ + 1)) [[unlikely]] {
        return Fault::protocol;
    }
    peer_.executed = ack.executed;
    // A lone request that gives no event is retired later, so that the message which carried this
    // Ack reaches its consumer sooner.
    const Cookie* const first = in_flight_.front();
    if (first == nullptr) return Fault::none;
    if (first->next == nullptr && first->has(DAT_COMPLETION_SUPPRESS_FLAG) &&
        ack.executed == sequence_ && responses_due_ == 0) {
        retire_due_ = true;
    } else {
        retire(held);
    }
    return Fault::none;
}

}  // namespace dapple::soft
