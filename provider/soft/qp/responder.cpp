#include "provider/soft/qp/responder.hpp"

#include "provider/soft/memory/copy.hpp"

namespace dapple::soft {
namespace {

constexpr bool uses_receive(const Frame& frame) {
    return frame.type == FrameType::send || frame.type == FrameType::immediate ||
           frame.with_immediate;
}

}  // namespace

// A message too large for the window cannot go without a credit, and asking costs a round trip.
bool Responder::peer_will_need_credit() const noexcept {
    const uint32_t known = context_.told.credits - receives_used_;
    return !receives_.empty() && receives_.front()->length > window_size - window_overhead &&
           static_cast<int32_t>(known) * 2 < static_cast<int32_t>(receives_held());
}

bool Responder::claim_shared() noexcept {
    Cookie* const cookie = shared_ != nullptr ? shared_->take(claimant) : nullptr;
    if (cookie == nullptr) return false;
    add_receive(*cookie);
    over_watermark_ |= !context_.endpoint.holds_shared_receives(receives_held());
    return true;
}

void Responder::complete_receive(const ReceiveResult& arrival) noexcept {
    use_receive(arrival, context_.held);
    // Keeps a shared queue's credits coming.
    if (shared_ != nullptr && is_ahead(wanted_, context_.ack.credits) && stash_.empty()) {
        claim_shared();
    }
}

inline bool Responder::is_ready_for(const Frame& frame) noexcept {
    return !receives_.empty() || !uses_receive(frame) || claim_shared();
}

Fault Responder::on_request(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    if (stash_.empty() && is_ready_for(frame)) [[likely]]
        return execute(frame, placed, rest);

    // A peer that knows nothing of credits gets the benefit of the doubt, up to a point.
    constexpr size_t foreign_limit = size_t{1} << 20;
    const size_t limit = context_.traits.flow_control ? size_t{4} * window_size : foreign_limit;
    if (uses_receive(frame) && frame.last) context_.count(TrafficCounter::receive_waits);
    current_verb_ = frame.type;
    return placed == 0 && stash_.push(frame, rest, limit) ? Fault::none : Fault::no_receive;
}

Fault Responder::on_wanted(uint32_t credits) noexcept {
    // Every status repeats it, and an old one may by now look like a count far ahead.
    if (std::exchange(last_signalled_, credits) != credits) wanted_ = credits;
    return resume();
}

Fault Responder::resume() noexcept {
    while (!stash_.empty()) {
        const auto [frame, payload] = stash_.front();
        if (!is_ready_for(frame)) return Fault::none;
        if (const Fault fault = execute(frame, 0, payload); fault != Fault::none) return fault;
        stash_.pop();
    }
    // A few at a time, so that one peer does not hold what the others need.
    constexpr uint32_t most_set_aside = 4;
    while (is_ahead(wanted_, context_.ack.credits) && receives_held() < most_set_aside &&
           claim_shared()) {
    }
    return over_watermark_ ? Fault::no_receive : Fault::none;
}

inline Fault Responder::execute(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    current_verb_ = frame.type;
    if (over_watermark_) [[unlikely]]
        return Fault::no_receive;
    context_.bytes_moved += placed + rest.size();
    switch (frame.type) {
        case FrameType::send: return execute_send(frame, placed, rest);
        case FrameType::write: return execute_write(frame, placed, rest);
        case FrameType::immediate: complete_immediate(frame); return Fault::none;
        default: return execute_answered(frame);
    }
}

inline Fault Responder::resolve_receive(const Frame& frame, LocalSpans& out) noexcept {
    const Cookie& cookie = *receives_.front();
    if (uint64_t{message_offset_} + frame.length > cookie.length) [[unlikely]] {
        return Fault::message_too_long;
    }
    const Zone& zone = shared_ != nullptr ? shared_->zone() : context_.zone;
    return context_.resolve(cookie, zone, local_write_access, out) ? Fault::none
                                                                   : Fault::bad_receive;
}

Fault Responder::execute_send(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    LocalSpans local;
    if (const Fault fault = resolve_receive(frame, local); fault != Fault::none) [[unlikely]] {
        ++receives_used_;
        message_offset_ = 0;
        context_.endpoint.receives.fail(
            receives_.pop(),
            fault == Fault::bad_receive ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_LOCAL_LENGTH,
            context_.held);
        return fault;
    }
    const bool invalidates = frame.invalidates && frame.last;
    if (invalidates) [[unlikely]] {
        if (const Fault fault = invalidate(frame.key); fault != Fault::none) return fault;
    }
    scatter(local, size_t{message_offset_} + placed, rest, frame.last);
    message_offset_ += frame.length;
    if (frame.last) {
        complete_receive({invalidates ? Opcode::receive_invalidate : Opcode::receive,
                          std::exchange(message_offset_, 0), invalidates ? frame.key : 0,
                          frame.solicited});
    }
    return Fault::none;
}

Fault Responder::invalidate(uint32_t key) noexcept {
    KeyTable::Slot* const slot = context_.keys.find(key, context_.user);
    if (slot == nullptr || !slot->extent.is_window || slot->extent.zone != &context_.zone ||
        (slot->extent.only_for != 0 && slot->extent.only_for != context_.serial)) {
        return Fault::cannot_invalidate;
    }
    slot->key = 0;
    return Fault::none;
}

// An empty transfer touches nothing, and is not checked (RFC 5041, section 5.2).
inline Fault Responder::access(uint32_t key, uint64_t address, uint32_t length, uint32_t privilege,
                               std::byte*& memory) noexcept {
    if (length == 0) return Fault::none;
    const KeyTable::Slot* const slot = context_.keys.find(key, context_.user);
    if (slot == nullptr) return Fault::invalid_key;
    const Extent& extent = slot->extent;
    if (extent.zone != &context_.zone ||
        (extent.only_for != 0 && extent.only_for != context_.serial)) {
        return Fault::wrong_zone;
    }
    if ((extent.privileges & privilege) == 0) return Fault::no_privilege;
    if (!KeyTable::fits(extent, address - extent.address, length)) return Fault::out_of_bounds;
    memory = extent.memory + (address - extent.address);

    if (!passive_ && !extent.in_arena) {
        // A window may be invalidated without anyone taking this endpoint's lock.
        if (privilege == DAT_MEM_PRIV_REMOTE_WRITE_FLAG && !extent.is_window) {
            context_.known[Context::target].remember(key, extent);
        }
    } else if (slot->grantable) {
        context_.link->grant({key, extent.privileges, extent.address, extent.length, extent.memory,
                              extent.in_arena ? arena_.file() : -1, extent.file_offset});
    }
    return Fault::none;
}

Fault Responder::execute_write(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    std::byte* memory = nullptr;
    if (const Fault fault =
            access(frame.key, frame.address, frame.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, memory);
        fault != Fault::none) [[unlikely]] {
        return fault;
    }
    message_offset_ += frame.length;
    if (!frame.last) {
        copy_bytes(memory + placed, rest.data(), rest.size());
        return Fault::none;
    }
    if (memory != nullptr) copy_final(memory + placed, rest.data(), rest.size());
    last_write_length_ = std::exchange(message_offset_, 0);
    ++context_.ack.executed;
    if (frame.with_immediate) complete_immediate(frame);
    return Fault::none;
}

void Responder::complete_immediate(const Frame& frame) noexcept {
    complete_receive({Opcode::receive_write_immediate, std::exchange(last_write_length_, 0),
                      frame.immediate, frame.solicited});
}

Fault Responder::execute_answered(const Frame& frame) noexcept {
    if (answers_queued_ - answers_sent_ == max_reads) return Fault::too_many_reads;
    const bool is_read = frame.type == FrameType::read;
    std::byte* memory = nullptr;
    const Fault fault =
        is_read
            ? access(frame.key, frame.address, frame.length, DAT_MEM_PRIV_REMOTE_READ_FLAG, memory)
            : access(frame.key, frame.address, sizeof(uint64_t), atomic_access, memory);
    if (fault != Fault::none) return fault;
    if (!is_read && reinterpret_cast<uintptr_t>(memory) % sizeof(uint64_t) != 0) {
        return Fault::misaligned;
    }
    answers_[answers_queued_++ % max_reads] = {
        .value = is_read ? frame.address : apply_atomic(frame, memory),
        .reply_address = frame.reply_address,
        .key = frame.key,
        .length = is_read ? frame.length : 0,
        .reply_key = frame.reply_key,
        .is_read = is_read,
    };
    ++context_.ack.executed;
    return Fault::none;
}

Spans Responder::destination(const Frame& frame, uint32_t offset, uint32_t length,
                             std::span<iovec> out) noexcept {
    if (!stash_.empty() || !is_ready_for(frame) || over_watermark_) return {};
    if (frame.type == FrameType::send) {
        LocalSpans local;
        if (resolve_receive(frame, local) != Fault::none) return {};
        return slice(local, size_t{message_offset_} + offset, length, out);
    }
    std::byte* memory = nullptr;
    if (frame.type != FrameType::write || length == 0 ||
        access(frame.key, frame.address, frame.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, memory) !=
            Fault::none) {
        return {};
    }
    // Nobody waits for a peer when a window is invalidated.
    if (context_.traits.shares_destinations) {
        const KeyTable::Slot* const slot = context_.keys.find(frame.key, context_.user);
        if (slot == nullptr || !slot->grantable) return {};
    }
    out[0] = {memory + offset, length};
    return out.first(1);
}

Step Responder::step() noexcept {
    if (!has_answers()) return Step::idle;
    const Answer& answer = answers_[answers_sent_ % max_reads];
    // Checked again, as the region may have been freed since the request.
    std::byte* memory = nullptr;
    if (access(answer.key, answer.value, answer.length, DAT_MEM_PRIV_REMOTE_READ_FLAG, memory) !=
        Fault::none) {
        current_verb_ = FrameType::read;
        // Only reads can have been executed since, and the termination should point at this one.
        context_.ack.executed -= answers_queued_ - answers_sent_;
        return Step::failed;
    }
    const Frame frame{
        .type = answer.is_read ? FrameType::read_response : FrameType::atomic_response,
        .length = answer.length,
        .key = answer.reply_key,
        .address = answer.reply_address,
        .operand = answer.is_read ? 0 : answer.value};
    const iovec source{memory, answer.length};
    if (!context_.push(frame, Spans(&source, answer.length != 0 ? 1 : 0), answer_offset_)) {
        return Step::blocked;
    }
    answer_offset_ = 0;
    ++answers_sent_;
    return Step::sent;
}

void Responder::flush() noexcept {
    stash_ = {};
    // Of a shared queue's receives, only one that a message has begun to fill is this endpoint's.
    const bool begun = message_offset_ != 0 && current_verb_ == FrameType::send;
    Fifo<Cookie> unused;
    for (bool own = begun || shared_ == nullptr; !receives_.empty(); own = shared_ == nullptr) {
        Cookie& cookie = receives_.pop();
        ++receives_used_;
        if (own) {
            context_.endpoint.receives.fail(cookie, DAT_DTO_ERR_FLUSHED, context_.held);
        } else {
            unused.push_front(cookie);
        }
    }
    while (!unused.empty()) shared_->put_back(unused.pop());
}

}  // namespace dapple::soft
