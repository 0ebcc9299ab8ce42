// How a connection ends. Every way leads through release() and report_closed().
#include "dat/common/status.hpp"
#include "provider/openib_cma/connection.hpp"

namespace dapple::verbs {

void Connection::review() noexcept {
    if (state_ == State::closed) return;
    if (verdict_) return finish(*verdict_);
    queue_pair_.examine();
    const Health& health = queue_pair_.health;
    if (!is_connected()) {
        if (nic_.async.device_lost()) return finish(CloseReason::broken);
        // The peer's last handshake message may have been lost.
        if (queue_pair_.take_early_arrival()) rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
        return;
    }
    if (health.fault() != nullptr) return conclude();
    if (health.halted()) {
        // iWARP flushes at an orderly end too, and rdma_cm then says so. Elsewhere only an error
        // halts a queue pair.
        if (nic_.device.is_iwarp()) return;
        if (!health.peer_left()) queue_pair_.health.note_fault("the queue pair has failed");
        return conclude();
    }
    if (state_ == State::draining && queue_pair_.requests.idle()) disconnect();
}

void Connection::close_gracefully() noexcept {
    if (state_ != State::established) return;
    state_ = State::draining;
    patient_.reset();
    haste_.emplace(queue_pair_.request_completions());
    if (queue_pair_.requests.idle()) return disconnect();
    const std::lock_guard guard(owner_.lock);
    queue_pair_.requests.post_fence();
}

// The queue pair goes on receiving until the peer answers, in case it is draining too.
void Connection::disconnect() noexcept {
    state_ = State::disconnecting;
    haste_.reset();
    if (rdma_disconnect(id_.get()) != 0 || queue_pair_.health.peer_left()) {
        verdict_ = CloseReason::disconnected;
        review_.start();
    }
}

void Connection::on_peer_disconnected() noexcept {
    Health& health = queue_pair_.health;
    health.note_peer_left();
    if (!nic_.device.is_iwarp()) {
        // Soft-RoCE refuses a remote access without an asynchronous event.
        if (queue_pair_.in_error_state()) {
            nic_.async.dispatch_pending();
            queue_pair_.collect();
            health.note_fault("the queue pair has failed");
        } else if (state_ == State::draining) {
            linger();
            return review();
        }
    }
    conclude();
}

// A peer that closed gracefully too still takes our requests, and one that closed abruptly never
// answers. Its disconnect request does not say which it is.
void Connection::linger() noexcept {
    constexpr std::chrono::seconds patience(1);
    if (state_ != State::draining) return;
    const uint64_t completed = queue_pair_.requests.completed();
    if (std::exchange(completed_at_linger_, completed) == completed) return conclude();
    linger_.start(patience);
}

// The end of a connection that was established. What the device had to say decides which it is.
void Connection::conclude() noexcept {
    queue_pair_.examine();
    release();
    const char* const fault = queue_pair_.health.fault();
    if (fault != nullptr && !nic_.async.device_lost()) {
        guarded("disconnect", [&] {
            log::warning("the connection with %s on %s broke: %s", remote_.text().c_str(),
                         nic_.device.name(), fault);
        });
    }
    report_closed(fault != nullptr ? CloseReason::broken : CloseReason::disconnected, {});
}

void Connection::finish(CloseReason reason, Bytes reject_data) noexcept {
    if (state_ == State::closed) return;
    if (state_ == State::accepting && reason == CloseReason::broken)
        reason = CloseReason::accept_failed;
    release();
    report_closed(reason, reject_data);
}

void Connection::release() noexcept {
    const bool connected = is_connected();
    const bool must_tell_peer = connected && state_ != State::disconnecting;
    state_ = State::closed;
    patient_.reset();
    haste_.reset();
    // On iWARP the error state resets the TCP connection, and with it Sends that have completed.
    const bool tell_first = nic_.device.is_iwarp();
    if (must_tell_peer && tell_first) rdma_disconnect(id_.get());
    queue_pair_.shut_down();
    if (must_tell_peer && !tell_first) rdma_disconnect(id_.get());
    // Destroying the identifier cancels an attempt. A connection's stays, to repeat a lost
    // disconnect request.
    if (!connected) id_.reset();
    review_.cancel();
    linger_.cancel();
}

void Connection::report_closed(CloseReason reason, Bytes reject_data) noexcept {
    const std::lock_guard guard(owner_.lock);
    queue_pair_.flush();
    owner_.closed(reason, reject_data);
}

}  // namespace dapple::verbs
