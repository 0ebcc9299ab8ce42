#include "provider/soft/iwarp/tcp_link.hpp"

#include <sys/epoll.h>

#include <cerrno>

#include "dat/common/log.hpp"
#include "provider/soft/iwarp/log_text.hpp"
#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {

// ---- Output

Link::Pushed TcpLink::push(const Frame& message, const Sgl& payload, uint32_t& offset,
                           Ack ack) noexcept {
    const Pushed pushed = transmitter_.push(message, payload, offset, to_wire(ack));
    watch_output();
    return pushed;
}

bool TcpLink::push_status(Ack ack, ControlState control) noexcept {
    control.wanted -= first_count;
    const bool taken = transmitter_.push_status(to_wire(ack), control);
    watch_output();
    return taken;
}

uint64_t TcpLink::progress() const noexcept {
    return 0 - uint64_t{tcp::unacknowledged(descriptor())};
}

bool TcpLink::flush() noexcept {
    const bool all = transmitter_.flush();
    watch_output();
    return all;
}

void TcpLink::close(const Termination& termination) noexcept {
    const State was = std::exchange(state_, State::closed);
    if (was == State::closed) return;
    timer_.cancel();
    handshake_watch_.clear();
    owner_.task().unwatch();
    if (peer_gone_ || (was != State::established && !terminate_cause_)) return send_buffer_.close();

    std::optional<Cause> cause = terminate_cause_;
    if (!cause && termination.fault != Fault::none)
        cause = cause_of(termination.fault, termination.type);
    // The Terminate quotes the current FPDU only if that is at fault. The owner may instead be
    // refusing a frame that it queued earlier.
    const bool quote =
        cause != Cause::local_catastrophe &&
        (terminate_cause_ || (current_ != nullptr && current_->type == termination.type));
    transmitter_.push_final_fpdus(to_wire(termination.ack), cause,
                                  quote ? parser_.echo() : Bytes());
    shared_.linger.close(send_buffer_, same_host_);
}

// ---- Input

Link::Input TcpLink::receive(FrameSink& sink) noexcept {
    if (state_ != State::established) return Input::none;
    sink_ = &sink;
    const InputResult input = take_input(descriptor(), parser_, shared_.pool.borrow().get(), sink);
    if (state_ != State::established) return Input::some;

    bool reported = false;
    if (!dapple_) {
        // A response may allow the next probe, and the owner does not know when a probe is still
        // buffered, so the link flushes by itself.
        if (input.any || send_buffer_.stalled()) flush();
        reported = report_pending();
        if (reported && !report_executed(*transmitter_.presumed_executed())) return Input::some;
    }
    if (input.ended) on_stream_end(input.error);
    if (input.more || (hung_up_ && input.any)) return Input::more;
    return input.any || input.ended || reported ? Input::some : Input::none;
}

Spans TcpLink::placement(const Frame& frame, uint32_t offset, uint32_t length,
                         std::span<iovec> out) noexcept {
    if (state_ != State::established) return {};
    return sink_->placement(frame, offset, length, out);
}

bool TcpLink::on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    if (state_ != State::established) return state_ != State::closed && on_first_frame(frame);
    current_ = &frame;
    const bool alive = sink_->on_frame(frame, placed, rest);
    current_ = nullptr;
    return alive;
}

bool TcpLink::on_response(const OpenRequest& request, const Frame& frame, uint32_t placed,
                          Bytes rest) noexcept {
    if (dapple_) return on_frame(frame, placed, rest);
    if (!report_executed(request.preceding)) return false;
    if (request.kind == OpenRequest::Kind::probe) {
        if (frame.last) transmitter_.probe_answered();
        return true;
    }
    return on_frame(frame, placed, rest) && (!frame.last || report_executed(request.preceding + 1));
}

bool TcpLink::on_ack(Ack ack) noexcept {
    return expect_established() && sink_->on_ack(from_wire(ack));
}

bool TcpLink::on_nudge_address(NudgeAddress address) noexcept {
    peer_nudge_address_ = address;
    return expect_established();
}

bool TcpLink::on_control(ControlState control) noexcept {
    control.wanted += first_count;
    return expect_established() && sink_->on_control(control);
}

bool TcpLink::expect_established() noexcept {
    if (state_ == State::established) return true;
    on_error(Cause::no_matching_rtr);
    return false;
}

bool TcpLink::report_pending() const noexcept {
    if (state_ != State::established) return false;
    const std::optional<uint32_t> count = transmitter_.presumed_executed();
    return count && static_cast<int32_t>(*count - executed_) > 0;
}

bool TcpLink::report_executed(uint32_t count) noexcept {
    if (state_ != State::established) return false;
    if (count == executed_) return true;
    executed_ = count;
    return sink_->on_ack(from_wire({count, 0}));
}

// ---- Waking

uint32_t TcpLink::epoll_events(const Interest& interest) const noexcept {
    const bool needs_room = (interest.room && !transmitter_.awaits_response()) ||
                            (send_buffer_.stalled() && !send_buffer_.empty());
    return EPOLLRDHUP | (interest.input ? uint32_t{EPOLLIN} : 0) |
           (needs_room ? uint32_t{EPOLLOUT} : 0);
}

// A consumer that polls finds the end of the stream by reading, so the task then watches nothing.
bool TcpLink::watch(const Interest& interest) noexcept {
    const bool by_thread = interest.watcher == Interest::Watcher::thread;
    if (!watch_or_break(owner_, descriptor(), by_thread ? epoll_events(interest) : 0)) return true;
    if (interest.watcher == Interest::Watcher::poller) return true;
    // Only a socket that has been full raises an event for room.
    const bool has_room =
        interest.room && !transmitter_.awaits_response() && !send_buffer_.stalled();
    return !has_room && !report_pending();
}

void TcpLink::on_woken(uint32_t events) noexcept {
    hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    // The owner does not know about the link's own probes, so the link flushes them itself.
    if (!dapple_ && (events & EPOLLOUT) != 0) flush();
}

// ---- Escalation

// The margin covers both ends' system calls, and is about what a nudge takes to have its effect.
Clock::duration TcpLink::reaction_time() const noexcept {
    return round_trip_ + std::chrono::microseconds(25);
}

void TcpLink::nudge() noexcept {
    if (!nudges_ || peer_nudge_address_.port == 0) return;
    nudges_->send(remote_, peer_nudge_address_);
    owner_.endpoint().counters.add(TrafficCounter::nudges_sent);
}

// ---- Liveness and closing

void TcpLink::watch_output() noexcept {
    if (same_host_ || watching_ || send_buffer_.writes() == writes_watched_) return;
    watching_ = true;
    timer_.start(shared_.liveness.period());
}

void TcpLink::on_timer() noexcept {
    // The reactor must not wait for a holder of the lock that is in a page fault.
    const std::unique_lock guard(owner_.endpoint().lock, std::try_to_lock);
    if (!guard) return timer_.start(std::chrono::milliseconds(1));
    if (state_ == State::closed) return;
    if (role_ == Role::responder && state_ != State::established) return on_handshake_timer();
    switch (shared_.liveness.examine(descriptor())) {
        case Liveness::PeerState::idle:
            watching_ = false;
            writes_watched_ = send_buffer_.writes();
            break;
        case Liveness::PeerState::busy: timer_.start(shared_.liveness.period()); break;
        case Liveness::PeerState::silent: on_stream_end(ETIMEDOUT); break;
    }
}

void TcpLink::on_terminate(Cause cause) noexcept {
    if (state_ == State::closed) return;
    peer_gone_ = true;
    log::trace(log::Topic::connection, "%s sent Terminate 0x%04x: %s", LogText(remote_).text(),
               static_cast<unsigned>(cause), describe(cause));
    if (state_ != State::established) return end(CloseReason::broken);
    // From a Dapple peer, this code can only mean a misaligned atomic; siw sends it for too many
    // reads.
    const bool vague = !dapple_ && cause == Cause::stream_catastrophe;
    owner_.on_terminated(vague ? Fault::protocol : fault_of(cause));
}

void TcpLink::on_error(Cause cause) noexcept {
    if (state_ == State::closed) return;
    if (cause == Cause::local_catastrophe) return on_stream_end(ENOMEM);
    owner_.endpoint().counters.add(cause == Cause::bad_crc ? TrafficCounter::crc_errors
                                                           : TrafficCounter::malformed_frames);
    log::warning("ending the connection with %s for a frame that it sent: %s",
                 LogText(remote_).text(), describe(cause));
    terminate_cause_ = cause;
    end(CloseReason::broken);
}

void TcpLink::on_stream_end(int error) noexcept {
    // A socket reports its error only once, and a send may already have consumed it.
    if (error == 0) error = send_buffer_.error();
    if (error == 0 || error == ECONNRESET || error == EPIPE) return end(CloseReason::disconnected);
    if (state_ == State::closed) return;
    log::warning("lost the connection with %s: %s", LogText(remote_).text(), LogText(error).text());
    if (error == ENOMEM || error == ENOBUFS) terminate_cause_ = Cause::local_catastrophe;
    // No Terminate is sent to a lost peer, since it could not arrive.
    peer_gone_ = !terminate_cause_;
    const bool dialling = role_ == Role::initiator && state_ != State::established;
    end(dialling && peer_gone_ ? CloseReason::unreachable : CloseReason::broken);
}

void TcpLink::end(CloseReason reason) noexcept {
    if (state_ == State::closed) return;
    if (state_ != State::established && reason != CloseReason::unreachable) {
        reason = role_ == Role::initiator ? CloseReason::refused : CloseReason::accept_failed;
    }
    owner_.on_ended(reason, {});
}

}  // namespace dapple::soft::iwarp
