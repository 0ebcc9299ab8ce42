#include "provider/soft/connection.hpp"

#include "dat/common/status.hpp"
#include "provider/core/sys/control_wait.hpp"

namespace dapple::soft {
namespace {

// How often the reactor checks whether a peer has finished its last access.
constexpr auto revocation_poll_interval = std::chrono::microseconds(500);

struct FaultReport {
    const char* text;
    DAT_DTO_COMPLETION_STATUS status;  // of the request that caused it; flushed if none did
};

FaultReport report_of(Fault fault) {
    constexpr auto access = DAT_DTO_ERR_REMOTE_ACCESS;
    constexpr auto responder = DAT_DTO_ERR_REMOTE_RESPONDER;
    switch (fault) {
        case Fault::invalid_key: return {"access with a key that is not valid", access};
        case Fault::wrong_zone: return {"access with another PZ's or endpoint's key", access};
        case Fault::out_of_bounds: return {"access outside the region", access};
        case Fault::no_privilege: return {"access without the privilege", access};
        case Fault::bad_memory:
            return {"access to a file that is truncated or has no room", access};
        case Fault::cannot_invalidate: return {"invalidation of what is no bound RMR", access};
        case Fault::misaligned: return {"an atomic on a word that is not aligned", responder};
        case Fault::message_too_long: return {"a message longer than its receive", responder};
        case Fault::bad_receive: return {"a receive with a bad key, range or privilege", responder};
        case Fault::too_many_reads: return {"more reads outstanding than agreed", responder};
        case Fault::no_receive: return {"no receive for a message", DAT_DTO_ERR_RECEIVER_NOT_READY};
        case Fault::protocol: return {"a frame that breaks the protocol", DAT_DTO_ERR_FLUSHED};
        case Fault::local:
        case Fault::none: break;
    }
    return {"a request or the connection itself failed", DAT_DTO_ERR_FLUSHED};
}

}  // namespace

bool watch_or_break(LinkOwner& owner, int descriptor, uint32_t epoll_events) noexcept {
    if (owner.task().watch(descriptor, epoll_events)) return true;
    log::error("cannot watch a connection: errno %d; check fs.epoll.max_user_watches", errno);
    owner.on_ended(CloseReason::broken, {});
    return false;
}

Connection::Connection(SoftDevice& device, const ChannelSpec& spec)
    : device_(device),
      task_(std::in_place, device.threads, Task::Kind::may_block,
            [this](uint32_t events) { return run_task(events); }),
      qp_({device.keys, device.arena}, spec, *this, ++device.connections_made,
          [this] { task_->submit(); }),
      driver_(*this, qp_, *task_, device.watchdog),
      timer_(device.reactor, [this] { on_timer(); }) {
    device.watchdog.prepare();
    device.keys.add_user(*this);
}

// The handshake goes first, as a nudge may submit the task for as long as the link exists. A task
// that runs meanwhile finds the connection closed.
Connection::~Connection() {
    if (phase_ != Phase::opening) Connection::await_closed();
    handshake_.reset();
    task_.reset();
    device_.keys.remove_user(*this);
}

// ---- Setting up

void Connection::dial(std::unique_ptr<Dialer> dialer) {
    dialer_ = std::move(dialer);
    handshake_ = dialer_->next(*this);
}

void Connection::accept(Carrier& carrier, LinkRequest& request, Bytes private_data) {
    carrier_ = &carrier;
    handshake_ = request.accept(*this, private_data);
}

void Connection::start() noexcept {
    const std::lock_guard guard(endpoint().lock);
    qp_.state.order.note_departure();
    if (handshake_) return start_handshake();
    timer_.start();
}

void Connection::start_handshake() noexcept {
    if (dialer_) carrier_ = &dialer_->carrier();
    handshake_failed_ = false;
    handshake_->start();
}

void Connection::on_dial_failed(DialFailure failure) noexcept {
    dialer_->note_failure(failure);
    handshake_failed_ = true;
    handshake_->abandon();
    timer_.start();
}

// Only the holder of the control lock touches a connection that is still opening.
void Connection::dial_next() noexcept {
    handshake_.reset();
    const bool failed =
        guarded("dat_ep_connect", [&] { handshake_ = dialer_->next(*this); }) != DAT_SUCCESS;
    const std::lock_guard guard(endpoint().lock);
    if (handshake_) return start_handshake();
    const auto pause = failed ? std::nullopt : dialer_->pause();
    if (pause) return timer_.start(*pause);
    close(failed ? CloseReason::unreachable : dialer_->give_up(), Fault::none);
}

void Connection::on_established(Link& link, const Path& path, const LinkTraits& traits,
                                Bytes private_data) noexcept {
    qp_.state.order.note_arrival();
    link_ = &link;
    remote_ = path.remote;
    if (guarded("connection", [&] { qp_.open(*link_, traits); }) != DAT_SUCCESS) {
        return close(dialer_ ? CloseReason::broken : CloseReason::accept_failed, Fault::local);
    }
    if (dialer_) report_fallback(path);
    phase_ = Phase::open;
    endpoint().established(path, private_data);
    driver_.start(*link_, *carrier_, device_.fast.is_fast(*link_));
}

void Connection::report_fallback(const Path& path) noexcept {
    const char* const cause = dialer_->fallback_cause();
    if (cause == nullptr) return;
    qp_.state.count(TrafficCounter::link_fallbacks);
    if (std::exchange(device_.fallback_logged, true)) return;
    log::warning(
        "connected to %s, on this host, over %s: %s; link_fallbacks counts such connections",
        path.remote.numeric().data(), path.link, cause);
}

// ---- While open

DAT_RETURN Connection::post_receive(Cookie& cookie, Segments segments) noexcept {
    driver_.post_receive(cookie, segments);
    return DAT_SUCCESS;
}

DAT_RETURN Connection::post_request(Cookie& cookie, Segments segments,
                                    const Operands* operands) noexcept {
    if (!qp_.requester.supports(cookie.opcode)) [[unlikely]]
        return error(DAT_MODEL_NOT_SUPPORTED);
    if (qp_.is_closing() || phase_ != Phase::open) [[unlikely]] {
        qp_.requester.set_aside(cookie);
    } else {
        driver_.post_request(cookie, segments, operands);
    }
    return DAT_SUCCESS;
}

bool Connection::run_task(uint32_t events) noexcept {
    constexpr std::chrono::microseconds one_try(10);
    BiasedLock& lock = endpoint().lock;
    const bool found_lock_held = lock.is_held();
    // The consumer may begin another call while this thread waits.
    for (Backoff backoff;; backoff.pause()) {
        if (driver_.leave_to_consumer(events)) return false;
        if (lock.try_lock_for(one_try)) break;
    }
    const std::lock_guard guard(lock, std::adopt_lock);
    serve_requests();
    return phase_ == Phase::open && driver_.serve(events, found_lock_held);
}

uint64_t Connection::progress() const noexcept {
    return request_progress() + qp_.state.bytes_sent + qp_.state.bytes_received +
           qp_.state.ack.executed;
}

uint64_t Connection::request_progress() const noexcept {
    return qp_.requester.progress() + (phase_ == Phase::open ? link_->progress() : 0);
}

bool Connection::release_key(uint32_t key) noexcept {
    if (!endpoint().lock.try_lock_for(brief_wait)) return false;
    const std::lock_guard guard(endpoint().lock, std::adopt_lock);
    qp_.state.memory.clear();
    return link_ == nullptr || link_->revoke(key);
}

// ---- Ending

void Connection::serve_requests() noexcept {
    if (close_requested_.load() && close_requested_.exchange(false) && phase_ == Phase::open) {
        driver_.begin_close();
    }
    if (abort_requested_) {
        if (phase_ == Phase::open) driver_.drain();
        close(abort_reason_, abort_reason_ == CloseReason::broken ? Fault::local : Fault::none);
    }
}

// The endpoint's lock may be held through a page fault, for which the control lock must not wait.
// The task then serves the request.
void Connection::submit_requests() noexcept {
    BiasedLock& lock = endpoint().lock;
    if (phase_ == Phase::opening) {
        lock.lock();
    } else if (!lock.try_lock_for(brief_wait)) {
        return task_->submit();
    }
    serve_requests();
    lock.unlock();
}

void Connection::close_gracefully() noexcept {
    close_requested_ = true;
    submit_requests();
}

void Connection::abort(CloseReason reason) noexcept {
    if (!abort_requested_) abort_reason_ = reason;
    abort_requested_ = true;
    if (phase_ != Phase::closed) submit_requests();
}

void Connection::on_ended(CloseReason reason, Bytes reject_data) noexcept {
    close(reason, Fault::none, reject_data);
}

void Connection::on_terminated(Fault fault) noexcept {
    const FaultReport report = report_of(fault);
    qp_.requester.blame_next(report.status);
    log_break("the connection was broken by", report.text);
    close(CloseReason::broken, Fault::none);
}

void Connection::end(Fault fault) noexcept {
    if (fault == Fault::none) return close(CloseReason::disconnected, fault);
    if (phase_ != Phase::open) return;
    const FaultReport report = report_of(fault);
    if (report.status == DAT_DTO_ERR_REMOTE_ACCESS || fault == Fault::misaligned) {
        qp_.state.count(TrafficCounter::access_violations);
    } else if (fault == Fault::protocol) {
        qp_.state.count(TrafficCounter::malformed_frames);
    }
    log_break("breaking the connection with", report.text);
    close(CloseReason::broken, fault);
}

// Every connection ends here.
void Connection::close(CloseReason reason, Fault fault, Bytes reject_data) noexcept {
    if (phase_ >= Phase::revoking) return;
    // The link may keep the data in a buffer that closing frees.
    std::array<std::byte, max_private_data> data;
    const size_t size = std::min(reject_data.size(), data.size());
    std::copy_n(reject_data.begin(), size, data.begin());

    const bool was_open = phase_ == Phase::open;
    phase_ = Phase::revoking;
    close_reason_ = reason;
    driver_.stop();
    timer_.cancel();
    if (was_open) driver_.take_placed_sends();
    qp_.state.order.note_departure();
    if (link_ != nullptr) {
        link_->close(qp_.responder.termination(fault));
    } else if (handshake_ && !handshake_failed_) {
        handshake_->abandon();
    }
    report_closed(Bytes(data).first(size));
}

// The end is reported only once the peer can change no more bytes (guarantee 11).
void Connection::report_closed(Bytes reject_data) noexcept {
    if (link_ != nullptr && !link_->revoke(every_key))
        return timer_.start(revocation_poll_interval);
    qp_.flush_work();
    endpoint().closed(close_reason_, reject_data);
    phase_ = Phase::closed;
}

void Connection::on_timer() noexcept {
    if (phase_ == Phase::opening && (!handshake_ || handshake_failed_)) return dial_next();
    if (phase_ != Phase::revoking) return;
    const std::unique_lock guard(endpoint().lock, std::try_to_lock);
    if (!guard) return timer_.start(revocation_poll_interval);
    if (phase_ == Phase::revoking) report_closed({});
}

void Connection::await_closed() noexcept {
    const auto leaves = [](PollEntry& entry) {
        BiasedLock& lock = entry.poller->queue().lock();
        if (!entry.listed || !lock.try_lock_for(brief_wait)) return !entry.listed;
        entry.poller->remove(entry);
        lock.unlock();
        return true;
    };
    const auto is_closed = [&] {
        if (!endpoint().lock.try_lock_for(brief_wait)) return false;
        const std::lock_guard guard(endpoint().lock, std::adopt_lock);
        if (phase_ == Phase::revoking) report_closed({});
        return phase_ == Phase::closed;
    };
    for (Backoff backoff; !is_closed() || !std::ranges::all_of(driver_.entries(), leaves);) {
        device_.reactor.unlock();
        backoff.pause();
        device_.reactor.lock();
    }
}

}  // namespace dapple::soft
