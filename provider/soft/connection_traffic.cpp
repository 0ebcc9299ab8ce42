// A connection's data path: posts and frames in, frames and statuses out.
#include "dat/common/status.hpp"
#include "provider/soft/connection.hpp"
#include "provider/soft/express.hpp"

namespace dapple::soft {

inline bool Connection::survives(Fault fault) noexcept {
    if (fault == Fault::none) [[likely]]
        return true;
    fail(fault);
    return false;
}

DAT_RETURN Connection::post_receive(Cookie& cookie, Segments segments) noexcept {
    cookie.keep(segments);
    responder_.add_receive(cookie);
    if (responder_.stalled()) [[unlikely]] {
        if (!survives(responder_.resume())) return DAT_SUCCESS;
        transmit();
        conclude(Haste::hold_status);
    } else if (!has_output_ && is_open() && owes_status()) {
        conclude(Haste::hold_status);
    }
    return DAT_SUCCESS;
}

DAT_RETURN Connection::post_request(Cookie& cookie, Segments segments,
                                    const Operands* operands) noexcept {
    const bool expressed =
        segments.size() == 1 && express_request<Link>(cookie, cookie.opcode, segments[0], operands);
    if (expressed) return DAT_SUCCESS;
    return queue_request(cookie, segments, operands);
}

// A lone request goes at once; a stream shares system calls and fences. Its sender may be too busy
// posting to poll before the thread has taken each acknowledgement, so posts earn the lease too.
void Connection::conclude_post(bool streaming) noexcept {
    join_sources();
    conclude(streaming ? Haste::hold_all : Haste::hold_status);
    if (streaming && !lease_.held()) earn_lease(Lease::per_streamed_post);
}

DAT_RETURN Connection::queue_request(Cookie& cookie, Segments segments,
                                     const Operands* operands) noexcept {
    if (!context_.traits.flow_control && !requester_.supports(cookie.opcode)) [[unlikely]] {
        return error(DAT_MODEL_NOT_SUPPORTED);
    }
    if (closer_.closing()) [[unlikely]] {
        requester_.set_aside(cookie);
        return DAT_SUCCESS;
    }
    traffic_ += 1;
    join_sources();
    const bool streaming = requester_.has_in_flight();
    const bool stands_in = streaming && cookie.length > short_size && is_polled();
    posting_ = stands_in;
    requester_.enqueue(cookie, segments, operands);
    if (!blocked_ && !responder_.has_answers()) [[likely]] {
        answers_next_ = false;
        const Step step = requester_.step();
        if (step == Step::failed) [[unlikely]]
            fail(Fault::local);
        blocked_ = step == Step::blocked;
    }
    if (requester_.has_waiting() && is_open()) [[unlikely]] {
        // The credit, acknowledgement or room that it waits for may have come.
        if (socket_ < 0 && link_->may_have_input()) link_->receive();
        transmit();
    }
    if (stands_in) stand_in_for_poll();
    conclude_post(streaming);
    return DAT_SUCCESS;
}

// A stream of long posts leaves no time to poll. Without this its lease would lapse, and each
// acknowledgement would wake the thread on the poster's own processor.
void Connection::stand_in_for_poll() noexcept {
    constexpr auto interval = std::chrono::microseconds(50);
    const Clock::time_point now = Clock::now();
    if (is_open() && now - stood_in_at_.get() > interval) {
        stood_in_at_ = now;
        link_->receive();
        transmit();
        conclude(Haste::none);
    }
    posting_ = false;
}

bool Connection::poll(EventQueue& held, bool look_for_input) noexcept {
    BiasedLock& lock = endpoint().lock;
    if (!lock.try_lock()) return false;
    lock.note_use();
    const uint64_t moved_before = context_.bytes_moved;
    bool arrived = false;
    if (is_open()) {
        context_.held = &held;
        arrived = look_for_input && link_->receive();
        if (requester_.has_waiting() || responder_.has_answers())
            transmit();
        else
            blocked_ = false;

        // An acknowledgement waits a few polls for a reply to carry it.
        constexpr uint8_t patience = 3;
        idle_polls_ = arrived ? 0 : std::min<uint8_t>(idle_polls_ + 1, patience);
        if (arrived && is_open() && nothing_presses()) [[likely]] {
            has_output_ = true;
            choose_lane();
        } else {
            conclude(idle_polls_ == patience ? Haste::none : Haste::hold_status);
        }
        if (arrived) traffic_ += 1;
        if (!lease_.held()) {
            const auto moved = static_cast<uint32_t>(context_.bytes_moved - moved_before);
            earn_lease((arrived ? Lease::per_arrival : 0) + moved / Lease::bytes_per_point);
        }
        context_.held = nullptr;
    }
    const bool productive = arrived || context_.bytes_moved != moved_before;
    lock.unlock();
    return productive;
}

// Requests and answers take turns, a whole message each, for a bounded time.
void Connection::transmit() noexcept {
    constexpr uint64_t most_bytes = 1 << 20;
    constexpr int most_messages = 256;
    const uint64_t limit = context_.bytes_moved + most_bytes;
    blocked_ = false;
    for (int messages = 0, idle = 0; idle < 2 && is_open(); answers_next_ = !answers_next_) {
        if (messages == most_messages || context_.bytes_moved >= limit) {
            blocked_ = requester_.has_waiting() || responder_.has_answers();
            return;
        }
        switch (answers_next_ ? responder_.step() : requester_.step()) {
            case Step::idle: ++idle; break;
            case Step::sent:
                idle = 0;
                ++messages;
                break;
            case Step::blocked: blocked_ = true; return;
            case Step::failed: return fail(answers_next_ ? Fault::invalid_key : Fault::local);
        }
    }
}

ControlState Connection::control() const noexcept {
    return {requester_.wanted(), closer_.closing(), closer_.drained()};
}

bool Connection::owes_status() const noexcept {
    const Ack& ack = context_.ack;
    if (ack.executed != context_.told.executed) return true;
    return ack.credits != context_.told.credits &&
           (responder_.peer_awaits_credit() ||
            (lease_.held() && responder_.peer_will_need_credit()));
}

inline bool Connection::status_is_due() const noexcept {
    constexpr uint64_t batch_bytes = 256 * 1024;
    const Ack& ack = context_.ack;
    return ack.executed - context_.told.executed >= status_batch ||
           context_.bytes_moved - bytes_at_status_ >= batch_bytes ||
           (responder_.peer_awaits_credit() && ack.credits - context_.told.credits >= status_batch);
}

// Whether conclude() may be left to the next poll, so that an event reaches its consumer sooner.
inline bool Connection::nothing_presses() const noexcept {
    return is_polled() && !context_.unflushed && !closer_.closing() && !requester_.has_waiting() &&
           !status_is_due();
}

void Connection::choose_lane() noexcept {
    if (short_link_ == nullptr || blocked_ || closer_.closing() || !requester_.is_calm() ||
        responder_.has_answers()) {
        lane_ = Lane::general;
        return;
    }
    const auto seated = [](const Source::Place& place) {
        return place.taken || place.source == nullptr;
    };
    lane_ = is_polled() && seated(places_[0]) && seated(places_[1]) ? Lane::polled : Lane::express;
}

bool Connection::take_flow(Ack ack, EventQueue& held) noexcept {
    context_.held = &held;
    const bool alive = survives(requester_.on_ack(ack));
    context_.held = nullptr;
    return alive;
}

void Connection::acknowledge(EventQueue& held) noexcept {
    context_.held = &held;
    conclude(Haste::hold_status);
    context_.held = nullptr;
}

void Connection::send_status() noexcept {
    note_departure();
    const ControlState present = control();
    if (link_->push_status(context_.ack, present)) {
        context_.told = context_.ack;
        told_signal_ = present;
    } else {
        blocked_ = true;
    }
    // Also when there was no room: only a peer that is awake makes some.
    context_.unflushed = true;
}

// Ends every spell of work: sends what may not wait, and sees to it that someone does the rest.
void Connection::conclude(Haste haste) noexcept {
    requester_.catch_up();
    if (closer_.closing() && is_open()) [[unlikely]] {
        advance_close();
        haste = Haste::none;
    }
    if (!is_open()) [[unlikely]]
        return;
    const bool polled = is_polled();
    if (!polled) haste = Haste::none;

    bool owed = owes_status();
    if ((owed && (haste == Haste::none || status_is_due())) ||
        requester_.wanted() != told_signal_.wanted) {
        send_status();
        owed = false;
        haste = Haste::none;
    }
    if (context_.ack.executed == context_.told.executed) bytes_at_status_ = context_.bytes_moved;
    if (context_.unflushed && haste != Haste::hold_all) {
        context_.unflushed = !link_->flush();
        blocked_ |= context_.unflushed;
    }
    has_output_ = owed || blocked_ || context_.unflushed;
    choose_lane();

    if (polled) [[likely]]
        return;
    if (blocked_ && lease_.held()) {
        end_lease(false);  // its sleeper is not watching for room
    } else if (blocked_) {
        arm_for_thread();
    } else if (socket_ >= 0) {
        update_watch();
    }
}

bool Connection::on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    note_arrival();
    const bool whole = placed == 0 && frame.last && responder_.is_calm();
    return (whole && responder_.try_express(frame, rest, context_.held)) ||
           take_frame(frame, placed, rest);
}

bool Connection::take_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    const bool is_response =
        frame.type == FrameType::read_response || frame.type == FrameType::atomic_response;
    return survives(is_response ? requester_.on_response(frame, placed, rest)
                                : responder_.on_request(frame, placed, rest));
}

Spans Connection::destination(const Frame& frame, uint32_t offset, uint32_t length,
                              std::span<iovec> out) noexcept {
    note_arrival();
    return frame.type == FrameType::read_response
               ? requester_.destination(frame, offset, length, out)
               : responder_.destination(frame, offset, length, out);
}

bool Connection::on_ack(Ack ack) noexcept {
    note_arrival();
    return (context_.held != nullptr && socket_ < 0 && requester_.note_flow(ack)) ||
           survives(requester_.on_ack(ack));
}

bool Connection::on_control(ControlState peer) noexcept {
    closer_.on_peer(peer.closing, peer.drained);
    return survives(responder_.on_wanted(peer.wanted));
}

void Connection::on_shared_receive() noexcept {
    const std::lock_guard guard(endpoint().lock);
    shared_queue_->stop_waiting(responder_.claimant);
    if (!is_open() || !survives(responder_.resume())) return;
    transmit();
    conclude(Haste::none);
}

}  // namespace dapple::soft
