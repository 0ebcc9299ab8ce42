#include "provider/soft/qp/responder.hpp"

namespace dapple::soft {
namespace {

// A link may cut a message into more frames than its sender counted overheads for.
constexpr size_t credited_peer_limit = size_t{4} * eager_limit;
constexpr size_t foreign_peer_limit = size_t{1} << 20;

// Messages whose reservations were released can overfill the queue, and input then pauses.
size_t unexpected_capacity(size_t limit, const SoftSharedQueue* shared) {
    return limit + (shared != nullptr ? FrameSink::max_input_overrun : 0);
}

}  // namespace

Responder::Responder(QueuePairState& state, const Arena& arena, SoftSharedQueue* shared,
                     std::function<void()> wake)
    : state_(state),
      shared_(shared),
      unexpected_(unexpected_capacity(credited_peer_limit, shared)),
      unexpected_limit_(credited_peer_limit),
      claimant_(std::move(wake)),
      arena_(arena) {}

void Responder::allow_uncredited_sends() {
    unexpected_ = UnexpectedQueue(foreign_peer_limit);
    unexpected_limit_ = foreign_peer_limit;
}

// ---- Receives and credits

// A message too long to go eagerly needs a credit, and asking for one costs a round trip.
bool Responder::peer_will_need_credit() const noexcept {
    const uint32_t known = state_.sent_ack.credits - receives_used_;
    return !receives_.empty() && receives_.front()->length > eager_limit - eager_overhead &&
           static_cast<int32_t>(known) * 2 < static_cast<int32_t>(receives_held());
}

void Responder::on_credits_wanted(uint32_t credits) noexcept {
    if (std::exchange(wanted_, credits) != credits) peer_wants_ = true;
}

bool Responder::claim_shared() noexcept {
    Cookie* const cookie = shared_->take(claimant_);
    if (cookie == nullptr) return false;
    add_receive(*cookie);
    if (unbacked_credits_ != 0) {
        --unbacked_credits_;
        --state_.ack.credits;
    }
    over_watermark_ |= !state_.endpoint.holds_shared_receives(receives_held());
    // placement() cannot report the fault, so on_request() must not find the receive here.
    if (over_watermark_) release_reservations();
    return !over_watermark_;
}

void Responder::release_reservations() noexcept {
    if (!has_reservations()) return;
    // The shared queue would otherwise assign the first of them to this endpoint again.
    shared_->stop_waiting(claimant_);
    const uint32_t count = receives_held() - (receive_begun_ ? 1 : 0);
    Cookie* const begun = receive_begun_ ? &receives_.pop() : nullptr;
    shared_->put_back(receives_, count);
    if (begun != nullptr) receives_.push(*begun);
    unbacked_credits_ += count;
}

void Responder::grant_receives() noexcept {
    if (shared_ != nullptr) return;
    const uint32_t count = std::min(receives_held(), state_.link->max_receive_grants());
    if (receives_granted_ - receives_used_ > count) receives_granted_ = receives_used_;
    const Cookie* receive = receives_.front();
    for (uint32_t index = 1; index <= count; ++index) {
        const Cookie& cookie = *std::exchange(receive, static_cast<const Cookie*>(receive->next));
        if (!is_ahead(receives_used_ + index, receives_granted_)) continue;
        receives_granted_ = receives_used_ + index;
        ReceiveGrant grant{receives_granted_, 0, nullptr, cookie.length};
        if (cookie.segment_count == 1) {
            grant.memory = state_.memory.find(RegionCache::Purpose::receive, cookie.kept()[0]);
            if (grant.memory != nullptr) grant.key = cookie.kept()[0].lmr_context;
        }
        state_.link->grant_receive(grant);
    }
}

Fault Responder::queue_unexpected(Frame frame, uint32_t placed, Bytes rest) noexcept {
    if (frame.uses_receive() && frame.last) state_.count(TrafficCounter::receive_waits);
    state_.has_new_work = true;
    const bool queued = !over_watermark_ && placed == 0 && unexpected_.push(frame, rest) &&
                        (wants_input() || unbacked_credits_ != 0);
    return queued ? Fault::none : Fault::no_receive;
}

Fault Responder::resume(EventQueue* held) noexcept {
    while (!unexpected_.empty()) {
        const auto [frame, payload] = unexpected_.front();
        if (!has_receive_for(frame)) break;
        if (const Fault fault = execute(frame, 0, payload, held); fault != Fault::none) {
            failed_type_ = frame.type;
            return fault;
        }
        unexpected_.pop();
    }
    if (shared_ == nullptr) return Fault::none;

    // Only a few receives are reserved at a time, so that one peer does not hold what others need.
    constexpr uint32_t max_reserved = 4;
    const auto wants_more = [&] {
        return peer_wants_ && is_ahead(wanted_, state_.ack.credits) && unbacked_credits_ == 0 &&
               receives_held() < max_reserved;
    };
    if (unexpected_.empty()) {
        while (wants_more() && claim_shared()) {
        }
        if (!wants_more()) shared_->stop_waiting(claimant_);
    }
    return over_watermark_ ? Fault::no_receive : Fault::none;
}

Fault Responder::fail_receive(Fault fault, EventQueue* held) noexcept {
    const Cookie& receive = *receives_.front();
    culprit_ = fault == Fault::bad_receive ? first_segment_of(receive, "receive's first segment")
                                           : Culprit{"receive", receive.length, std::nullopt};
    ++receives_used_;
    message_offset_ = 0;
    receive_begun_ = false;
    state_.endpoint.receives.fail(
        receives_.pop(),
        fault == Fault::bad_receive ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_LOCAL_LENGTH,
        held);
    return fault;
}

void Responder::flush() noexcept {
    unexpected_.clear();
    if (shared_ != nullptr) shared_->stop_waiting(claimant_);
    release_reservations();
    for (; !receives_.empty(); ++receives_used_) {
        state_.endpoint.receives.fail(receives_.pop(), DAT_DTO_ERR_FLUSHED, nullptr);
    }
}

// ---- The peer's access to memory

bool Responder::may_use(const Extent& extent) const noexcept {
    return extent.zone == &state_.memory.zone() &&
           (extent.only_for == 0 || extent.only_for == state_.serial);
}

Fault Responder::refuse(Fault fault, uint32_t key, uint64_t address, uint64_t length) noexcept {
    culprit_ = {"access", length, KeyedAddress{key, address}};
    return fault;
}

Fault Responder::invalidate(uint32_t key) noexcept {
    const Extent* const extent = state_.memory.look_up(key);
    if (extent == nullptr || !extent->is_window || !may_use(*extent)) {
        return refuse(Fault::cannot_invalidate, key, 0, 0);
    }
    state_.memory.invalidate(key);
    return Fault::none;
}

Responder::Target Responder::locate(FrameType type, uint32_t key, uint64_t address,
                                    uint64_t length) noexcept {
    // An empty transfer touches nothing, and is not checked (RFC 5041, section 5.2).
    if (length == 0) return {};
    const Extent* const extent = state_.memory.look_up(key);
    const auto refused = [&](Fault fault) { return Target{refuse(fault, key, address, length)}; };
    if (extent == nullptr) return refused(Fault::invalid_key);
    if (!may_use(*extent)) return refused(Fault::wrong_zone);
    if ((extent->privileges & privilege_for({type})) == 0) return refused(Fault::no_privilege);
    std::byte* const memory = extent->locate(address, length);
    if (memory == nullptr) return refused(Fault::out_of_bounds);

    // A window is never granted, since its invalidation cannot wait for a peer to let go.
    if (!extent->is_window) {
        state_.link->grant({key, extent->privileges, extent->address, extent->length,
                            extent->memory, extent->in_arena ? arena_.file() : -1,
                            extent->file_offset});
    }
    if (type == FrameType::write) state_.memory.remember_target(key, *extent);
    return {Fault::none, extent, {memory, length}};
}

Fault Responder::write_uncached(Frame frame, uint32_t placed, Bytes rest) noexcept {
    const Target target =
        locate(frame.type, frame.key, frame.address, uint64_t{frame.length} + frame.remaining);
    if (target.fault != Fault::none) return target.fault;
    if (scatter(target.sgl(), placed, rest, frame.last)) return Fault::none;
    return refuse(Fault::bad_memory, frame.key, frame.address, frame.length);
}

Spans Responder::placement(const Frame& frame, uint32_t offset, uint32_t length,
                           std::span<iovec> out) noexcept {
    if (!unexpected_.empty() || !has_receive_for(frame) || over_watermark_) return {};
    const uint64_t to_end = uint64_t{frame.length} + frame.remaining;
    if (frame.type == FrameType::send) {
        const Cookie& receive = *receives_.front();
        SglBuffer local;
        if (message_offset_ + to_end > receive.length ||
            !state_.memory.resolve(RegionCache::Purpose::receive, receive.kept(), local) ||
            local.may_fault) {
            return {};
        }
        receive_begun_ = true;
        return slice(Sgl(local).spans, size_t{message_offset_} + offset, length, out);
    }
    if (frame.type != FrameType::write || length == 0) return {};
    const Target target = locate(frame.type, frame.key, frame.address, to_end);
    if (target.extent == nullptr || target.extent->may_fault ||
        (target.extent->is_window && state_.traits.shares_placement)) {
        return {};
    }
    return slice(target.sgl().spans, offset, length, out);
}

// ---- Reads and atomics

Fault Responder::queue_response(Frame frame) noexcept {
    if (responses_queued_ - responses_sent_ == max_reads) return Fault::too_many_reads;
    const bool is_read = frame.type == FrameType::read;
    const Target target =
        locate(frame.type, frame.key, frame.address, is_read ? frame.length : sizeof(uint64_t));
    if (target.fault != Fault::none) return target.fault;
    uint64_t value = frame.address;
    if (is_read) {
        ++reads_queued_;
    } else {
        std::byte* const word = start_of(target.span);
        if (reinterpret_cast<uintptr_t>(word) % sizeof value != 0) {
            return refuse(Fault::misaligned, frame.key, frame.address, sizeof value);
        }
        if (target.sgl().may_fault && !fault_in(word, sizeof value)) {
            return refuse(Fault::bad_memory, frame.key, frame.address, sizeof value);
        }
        value = apply_atomic(frame, word);
        ++state_.ack.executed;
    }
    responses_[responses_queued_++ % max_reads] = {
        .value = value,
        .reply_address = frame.reply_address,
        .key = frame.key,
        .length = is_read ? frame.length : 0,
        .reply_key = frame.reply_key,
        .is_read = is_read,
    };
    state_.has_new_work = true;
    return Fault::none;
}

Step Responder::step() noexcept {
    if (!has_responses()) return Step::idle;
    const Response& response = responses_[responses_sent_ % max_reads];
    // The key is checked again, as the region may have been freed since the request.
    const Target source = locate(FrameType::read, response.key, response.value, response.length);
    const Frame frame{
        .type = response.is_read ? FrameType::read_response : FrameType::atomic_response,
        .length = response.length,
        .key = response.reply_key,
        .address = response.reply_address,
        .operand = response.is_read ? 0 : response.value};
    const Link::Pushed pushed =
        source.fault == Fault::none
            ? state_.push(*state_.link, frame, source.sgl(), response_offset_)
            : Link::Pushed::bad_memory;
    if (pushed == Link::Pushed::partly) return Step::blocked;
    if (pushed == Link::Pushed::bad_memory) {
        failed_type_ = FrameType::read;
        response_fault_ = refuse(source.fault != Fault::none ? source.fault : Fault::bad_memory,
                                 response.key, response.value, response.length);
        return Step::failed;
    }
    if (response.is_read) {
        // The response is its own acknowledgement.
        --reads_queued_;
        state_.sent_ack.executed = ++state_.ack.executed;
    }
    response_offset_ = 0;
    ++responses_sent_;
    return Step::sent;
}

// Only Reads can follow a Read that awaits its response. If one of those is at fault, the count
// must pass the ones before it.
Termination Responder::termination(Fault fault) const noexcept {
    Ack ack = state_.ack;
    if (response_fault_ == Fault::none) ack.executed += reads_queued_;
    return {fault, failed_type_, ack};
}

}  // namespace dapple::soft
