#include "provider/verbs/connection.hpp"

#include "dat/common/status.hpp"

namespace dapple::verbs {

Connection::Connection(IaResources& ia, const ChannelSpec& spec, State state, const Address& remote,
                       const QpAttributes& init)
    : ia_(ia),
      owner_(spec.owner),
      state_(state),
      remote_(remote),
      queue_pair_(ia, spec, init, state_check_) {
    // A rejection's data is kept during the flush, which must not fail for lack of memory.
    if (state == State::connecting) reject_data_.reserve(max_private_data);
}

void Connection::establish(const Address& local, Bytes private_data) noexcept {
    const bool sends_first = state_ == State::connecting && ia_.device.is_iwarp();
    state_ = State::established;
    queue_pair_.health.note_established();
    reject_data_ = std::vector<std::byte>();
    try {
        keepalive_.emplace(ia_.keepalive, owner_.lock, queue_pair_, sends_first);
    } catch (const std::bad_alloc&) {
        queue_pair_.health.note_fault("out of memory");
    }
    {
        const std::lock_guard guard(owner_.lock);
        owner_.established({.local = local, .remote = remote_, .link = "verbs"}, private_data);
    }
    // check_state() ignores a failure of the queue pair during the handshake, so it runs again.
    if (queue_pair_.health.halted()) state_check_.start();
}

void Connection::fail_attempt(CloseReason reason, const char* step, int problem) noexcept {
    guarded("connect", [&] {
        log::warning("no connection between %s on %s and %s: %s: %s",
                     ia_.device.address().host().c_str(), ia_.device.name(), remote_.text().c_str(),
                     step, errno_text(problem).c_str());
    });
    pending_close_ = reason;
    state_check_.start();
}

// Acts on whatever has been recorded in the queue pair's Health, or in pending_close_.
void Connection::check_state() noexcept {
    if (state_ == State::closed) return;
    if (state_ == State::flushing) return finish_close_if_flushed();
    if (pending_close_) return close(pending_close_);
    queue_pair_.check_device();
    queue_pair_.refill();
    Health& health = queue_pair_.health;
    if (!is_connected()) {
        if (ia_.async.device_lost()) return close(CloseReason::broken);
        if (queue_pair_.take_early_arrival()) on_early_arrival();
        return;
    }
    if (health.fault() != nullptr) return close();
    if (health.halted()) {
        // An iWARP device also flushes at an orderly disconnect, which the connection manager then
        // reports. On other devices only an error halts a queue pair.
        if (ia_.device.is_iwarp()) return;
        if (!health.peer_left()) health.note_fault("the queue pair has failed");
        return close();
    }
    if (state_ == State::draining && queue_pair_.requests.idle()) disconnect();
}

void Connection::update_requests() noexcept {
    RequestQueue& requests = queue_pair_.requests;
    // A draining connection collects its completions as they arrive, and has posted its marker.
    if (state_ != State::established || requests.idle()) return;
    queue_pair_.request_completions().collect();
    if (requests.idle()) return;
    // The device reports nothing for unsignalled requests, so a probe's completion retires them.
    const std::lock_guard guard(owner_.lock);
    requests.post_probe();
}

void Connection::close_gracefully() noexcept {
    if (state_ != State::established) return;
    state_ = State::draining;
    keepalive_.reset();
    eager_polling_.emplace(queue_pair_.request_completions());
    if (queue_pair_.requests.idle()) return disconnect();
    const std::lock_guard guard(owner_.lock);
    queue_pair_.requests.drain();
}

// The queue pair keeps receiving until the peer answers, because the peer may be draining too.
void Connection::disconnect() noexcept {
    state_ = State::disconnecting;
    eager_polling_.reset();
    if (!send_disconnect() || queue_pair_.health.peer_left()) {
        pending_close_ = CloseReason::disconnected;
        state_check_.start();
    }
}

void Connection::on_peer_disconnected() noexcept {
    Health& health = queue_pair_.health;
    health.note_peer_left();
    if (!ia_.device.is_iwarp()) {
        // Soft-RoCE raises no asynchronous event when it refuses a remote access, so only the queue
        // pair's state shows that the peer left because of an error.
        if (queue_pair_.in_error_state()) {
            ia_.async.dispatch_pending();
            queue_pair_.collect();
            health.note_fault("the queue pair has failed");
        } else if (state_ == State::draining) {
            check_drain_progress();
            return check_state();
        }
    }
    close();
}

// A peer that closed gracefully still executes our requests, and one that closed abruptly does not.
// Its disconnect request does not say which it did, so the drain goes on while requests complete.
void Connection::check_drain_progress() noexcept {
    constexpr std::chrono::seconds interval(1);
    if (state_ != State::draining) return;
    const uint64_t completed = queue_pair_.requests.completed();
    if (std::exchange(completed_at_drain_check_, completed) == completed) return close();
    drain_check_.start(interval);
}

void Connection::close(std::optional<CloseReason> reason, Bytes reject_data) noexcept {
    start_flush(reason, reject_data);
    finish_close_if_flushed();
}

void Connection::await_closed() noexcept {
    if (state_ != State::flushing) return;
    flush_wait_.wait_unlocked([this] { return poll_flush(); });
    if (state_ != State::closed) finish_close();
}

// If the connection is already closing, the first reason stands.
void Connection::start_flush(std::optional<CloseReason> reason, Bytes reject_data) noexcept {
    if (state_ >= State::flushing) return;
    const bool accept_failed = state_ == State::accepting && reason == CloseReason::broken;
    close_reason_ = accept_failed ? CloseReason::accept_failed : reason;
    reject_data_.assign(reject_data.begin(), reject_data.end());
    queue_pair_.check_device();
    state_before_flush_ = std::exchange(state_, State::flushing);
    keepalive_.reset();
    eager_polling_.reset();
    drain_check_.cancel();

    // On iWARP the error state resets the TCP connection, which loses Sends that have completed but
    // are still in its buffers. An orderly disconnect therefore comes first there.
    if (ia_.device.is_iwarp() && must_send_disconnect()) send_disconnect();
    queue_pair_.start_flush();
    // A device that falls silent often uses up the whole timeout, so there it is kept short.
    const bool silent = ia_.device.quirks().silent_after_close;
    flush_wait_.start(silent ? std::chrono::milliseconds(20) : FlushWait::usual_timeout);
}

// Returns whether the wait for the device is over.
bool Connection::poll_flush() noexcept {
    if (state_ == State::closed) return true;
    using enum FlushWait::Outcome;
    const auto outcome = flush_wait_.poll(owner_, [this] { return queue_pair_.poll_flush(); });
    return outcome == over || (outcome == quiet && queue_pair_.may_end_when_quiet());
}

void Connection::finish_close_if_flushed() noexcept {
    if (state_ == State::closed || flush_wait_.has_waiter()) return;
    if (poll_flush()) return finish_close();
    state_check_.start(flush_wait_.poll_delay());
}

void Connection::finish_close() noexcept {
    state_ = State::closed;
    queue_pair_.destroy();
    if (!ia_.device.is_iwarp() && must_send_disconnect()) send_disconnect();
    if (state_before_flush_ < State::established) cancel_handshake();
    state_check_.cancel();

    const CloseReason reason = close_reason_ ? *close_reason_ : diagnose();
    const std::lock_guard guard(owner_.lock);
    queue_pair_.flush();
    owner_.closed(reason, reject_data_);
}

// Decides how an established connection ended, and logs the cause if it broke. This runs after the
// flush, because a fault may show only in the last completions.
CloseReason Connection::diagnose() const noexcept {
    const char* const fault = queue_pair_.health.fault();
    if (fault == nullptr) return CloseReason::disconnected;
    if (!ia_.async.device_lost()) {
        guarded("disconnect", [&] {
            const std::optional<RequestReport>& request = queue_pair_.requests.culprit();
            const std::string detail = request
                                           ? std::string("; the ") + name_of(request->opcode) +
                                                 " has length " + std::to_string(request->length)
                                           : "";
            log::warning("the connection with %s on %s broke: %s%s", remote_.text().c_str(),
                         ia_.device.name(), fault, detail.c_str());
        });
    }
    return CloseReason::broken;
}

}  // namespace dapple::verbs
