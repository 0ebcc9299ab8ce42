#include "provider/soft/qp/queue_pair.hpp"

namespace dapple::soft {
namespace {

SoftSharedQueue* shared_queue_of(const ChannelSpec& spec) {
    return static_cast<SoftSharedQueue*>(spec.shared_queue);
}

const Zone& receive_zone_of(const ChannelSpec& spec) {
    return spec.shared_queue != nullptr ? shared_queue_of(spec)->zone() : spec.zone;
}

}  // namespace

QueuePair::QueuePair(Resources resources, const ChannelSpec& spec, const KeyUser& user,
                     uint64_t serial, std::function<void()> wake)
    : state{spec.owner, {resources.keys, user, spec.zone, receive_zone_of(spec)}, serial},
      responder(state, resources.arena, shared_queue_of(spec), std::move(wake)) {}

void QueuePair::open(Link& link, const LinkTraits& traits) {
    state.link = &link;
    state.traits = traits;
    state.order.set_identity(traits.identity);
    if (!traits.flow_control) responder.allow_uncredited_sends();
}

Fault QueuePair::on_control(ControlState control, EventQueue* held) noexcept {
    const auto summary = [this] {
        return std::tuple(closer_.closing(), peer_is_streaming_, responder.peer_awaits_credit());
    };
    const auto before = summary();
    closer_.on_peer(control.closing, control.drained);
    peer_is_streaming_ = control.streaming;
    peer_is_polling_ = control.polling;
    responder.on_credits_wanted(control.wanted);
    if (summary() == before) return Fault::none;
    state.has_new_work = true;
    return responder.resume(held);
}

Spans QueuePair::placement(const Frame& frame, uint32_t offset, uint32_t length,
                           std::span<iovec> out) noexcept {
    state.order.note_arrival();
    return frame.is_response() ? requester.placement(frame, offset, length, out)
                               : responder.placement(frame, offset, length, out);
}

// Requests and responses take turns, a whole message each.
Fault QueuePair::transmit(EventQueue* held) noexcept {
    constexpr uint64_t max_bytes = 1 << 20;
    constexpr int max_messages = 256;
    state.has_new_work = blocked_ = false;
    if (responder.has_unexpected() || responder.peer_awaits_credit()) {
        if (const Fault fault = responder.resume(held); fault != Fault::none) return fault;
    }
    const uint64_t limit = state.bytes_sent + max_bytes;
    for (int messages = 0, idle = 0; idle < 2; responder_is_next_ = !responder_is_next_) {
        if (!requester.has_waiting() && !responder.has_responses()) break;
        if (messages == max_messages || state.bytes_sent >= limit) {
            blocked_ = true;
            break;
        }
        const Step step = responder_is_next_ ? responder.step() : requester.step(held);
        if (step != Step::idle) was_placing_ = step == Step::placed || requester.is_placing();
        switch (step) {
            case Step::idle:
            case Step::no_credit: ++idle; break;
            case Step::sent:
            case Step::placed:
                idle = 0;
                ++messages;
                replies_sent_ += responder_is_next_ ? 1 : 0;
                break;
            case Step::blocked: blocked_ = true; return Fault::none;
            case Step::failed:
                return responder_is_next_ ? responder.response_fault() : Fault::local;
        }
    }
    return Fault::none;
}

ControlState QueuePair::control() const noexcept {
    return {requester.credits_wanted(), closer_.closing(), closer_.drained(), streaming_, polling_};
}

Backlog QueuePair::backlog() const noexcept {
    const Backlog all = requester.backlog();
    return {std::min(all.requests, stream_ack_batch), std::min(all.bytes, ack_batch_bytes)};
}

bool QueuePair::status_is_due() noexcept {
    const uint32_t batch = peer_is_streaming_ ? stream_ack_batch : ack_batch;
    return state.ack.executed - state.sent_ack.executed >= batch ||
           state.bytes_received - bytes_acknowledged_ >= ack_batch_bytes ||
           (responder.peer_awaits_credit() &&
            state.ack.credits - state.sent_ack.credits >= ack_batch);
}

void QueuePair::send_status() noexcept {
    state.order.note_departure();
    const ControlState present = control();
    if (state.link->push_status(state.ack, present)) {
        const bool new_credits = state.ack.credits != state.sent_ack.credits;
        replies_sent_ += new_credits && responder.peer_awaits_credit() ? 1 : 0;
        state.sent_ack = state.ack;
        sent_control_ = present;
    } else {
        blocked_ = true;
    }
    // The link is flushed even if it had no room, since only a peer that is awake makes some.
    state.unflushed = true;
}

void QueuePair::flush_output(Hold hold, bool offers_credits, EventQueue* held) noexcept {
    requester.finish_retiring(held);
    if (closer_.closing()) [[unlikely]] {
        if (!requester.has_waiting() && !requester.has_in_flight()) closer_.on_idle();
        hold = Hold::nothing;
    }
    holds_status_ =
        state.ack.executed != state.sent_ack.executed ||
        (state.ack.credits != state.sent_ack.credits &&
         (responder.peer_awaits_credit() || (offers_credits && responder.peer_will_need_credit())));
    if ((holds_status_ && (hold == Hold::nothing || status_is_due())) ||
        control() != sent_control_) {
        send_status();
        holds_status_ = false;
        hold = Hold::nothing;
    }
    if (sent_control_.closing) closer_.on_told();
    if (state.ack.executed == state.sent_ack.executed) bytes_acknowledged_ = state.bytes_received;
    if (state.unflushed && hold != Hold::everything) {
        state.unflushed = !state.link->flush();
        blocked_ |= state.unflushed;
        told_of_polling_ = sent_control_.polling && (told_of_polling_ || !state.unflushed);
    }
}

void QueuePair::begin_close() noexcept {
    closer_.on_request();
    // A foreign peer knows nothing of this exchange, so only this side drains.
    if (!state.traits.flow_control) closer_.on_peer(true, true);
}

void QueuePair::flush_work() noexcept {
    requester.flush();
    responder.flush();
}

}  // namespace dapple::soft
