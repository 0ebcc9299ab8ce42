// An endpoint's states, from connect or accept to disconnect and reset.
#include <cinttypes>

#include "provider/core/endpoint.hpp"

namespace dapple {
namespace {

struct Outcome {
    DAT_EVENT_NUMBER event;
    TrafficCounter counter;
    const char* text;
};

Outcome outcome_of(CloseReason reason) {
    using enum TrafficCounter;
    switch (reason) {
        case CloseReason::disconnected:
            return {DAT_CONNECTION_EVENT_DISCONNECTED, connections_closed, "disconnected"};
        case CloseReason::peer_rejected:
            return {DAT_CONNECTION_EVENT_PEER_REJECTED, rejects_received, "rejected by the peer"};
        case CloseReason::refused:
            return {DAT_CONNECTION_EVENT_NON_PEER_REJECTED, connects_refused,
                    "refused: nobody listens there, or the listener is full"};
        case CloseReason::unreachable:
            return {DAT_CONNECTION_EVENT_UNREACHABLE, connections_broken, "unreachable"};
        case CloseReason::timed_out:
            return {DAT_CONNECTION_EVENT_TIMED_OUT, connects_timed_out, "timed out"};
        case CloseReason::accept_failed:
            return {DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR, connections_broken,
                    "gone before the accept completed"};
        case CloseReason::broken: break;
    }
    return {DAT_CONNECTION_EVENT_BROKEN, connections_broken, "broken"};
}

DAT_RETURN_SUBTYPE subtype_of(DAT_EP_STATE state) {
    switch (state) {
        case DAT_EP_STATE_RESERVED: return DAT_INVALID_STATE_EP_RESERVED;
        case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING: return DAT_INVALID_STATE_EP_PASSCONNPENDING;
        case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: return DAT_INVALID_STATE_EP_ACTCONNPENDING;
        case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING: return DAT_INVALID_STATE_EP_TENTCONNPENDING;
        case DAT_EP_STATE_CONNECTED: return DAT_INVALID_STATE_EP_CONNECTED;
        case DAT_EP_STATE_DISCONNECT_PENDING: return DAT_INVALID_STATE_EP_DISCPENDING;
        case DAT_EP_STATE_DISCONNECTED: return DAT_INVALID_STATE_EP_DISCONNECTED;
        case DAT_EP_STATE_COMPLETION_PENDING: return DAT_INVALID_STATE_EP_COMPLPENDING;
        default: return DAT_INVALID_STATE_EP_UNCONNECTED;
    }
}

}  // namespace

void Endpoint::fail_for_state() const { fail(error(DAT_INVALID_STATE, subtype_of(state_))); }

void Endpoint::set_state(DAT_EP_STATE state) noexcept {
    state_ = state;
    request_channel_ = state == DAT_EP_STATE_CONNECTED ? channel_.get() : nullptr;
    const bool counted =
        soft_watermark_ != DAT_WATERMARK_INFINITE || hard_watermark_ != DAT_WATERMARK_INFINITE;
    const bool fast = request_channel_ != nullptr && !config_.connectionless();
    longest_fast_request_ = fast ? longest_request_ : 0;
    fast_receive_floor_ = fast && !counted ? 0 : UINT32_MAX;
}

void Endpoint::set_idle_state(DAT_EP_STATE state) noexcept {
    const std::lock_guard guard(lock);
    set_state(state);
}

ChannelSpec Endpoint::prepare_attempt() {
    require(static_cast<bool>(config_.pz), error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_NOTREADY));
    require(static_cast<bool>(config_.connect_evd),
            invalid_handle<Evd>(DAT_INVALID_HANDLE_EVD_CONN));
    for (auto& control_event : control_events_) {
        if (!control_event) control_event = std::make_unique<ControlEvent>();
    }
    if (ia().settings().stall_timeout != Clock::duration::zero() && !config_.connectionless()) {
        stall_check_ = std::make_unique<StallCheck>(*this);
    }
    return {
        .owner = *this,
        .zone = config_.pz->zone(),
        .shared_queue = config_.srq ? &config_.srq->queue() : nullptr,
        .request_depth = config_.request_depth(),
        .request_segments = config_.request_segments(),
        .receive_depth = config_.receive_depth(),
        .receive_segments = config_.receive_segments(),
        .reads_in = static_cast<uint32_t>(config_.attributes.max_rdma_read_in),
        .reads_out = static_cast<uint32_t>(config_.attributes.max_rdma_read_out),
    };
}

void Endpoint::begin_attempt(std::unique_ptr<Channel> channel, DAT_EP_STATE state) noexcept {
    bool handed_over = true;
    {
        const std::lock_guard guard(lock);
        channel_ = std::move(channel);
        aborted_ = false;
        set_state(state);
        if (active_) counters.add(TrafficCounter::connects);
        while (handed_over && !early_receives_.empty()) {
            Cookie& cookie = early_receives_.pop();
            handed_over = channel_->post_receive(cookie, cookie.kept()) == DAT_SUCCESS;
            if (!handed_over) early_receives_.push_front(cookie);
        }
    }
    channel_->start();
    if (!handed_over) abort(CloseReason::broken);
}

void Endpoint::connect(const ConnectSpec& to, DAT_TIMEOUT timeout) {
    if (!available()) fail_for_state();
    if (config_.connectionless()) return ia().service()->connect(*this, to, timeout);
    std::unique_ptr<Channel> channel = ia().transport().connect(prepare_attempt(), to);
    active_ = true;
    qualifier_ = to.qualifier;
    path_ = {.local = {}, .remote = to.remote};
    if (timeout != DAT_TIMEOUT_INFINITE) deadline_.start(std::chrono::microseconds(timeout));
    begin_attempt(std::move(channel), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
}

void Endpoint::accept(ConnectRequest& request, DAT_CONN_QUAL qualifier, Bytes private_data) {
    if (request.service_type() != config_.attributes.service_type) {
        fail(bad_argument(2), "the request is for service type %d, and the endpoint has %d",
             request.service_type(), config_.attributes.service_type);
    }
    if (config_.connectionless()) return ia().service()->accept(*this, request, private_data);
    const Address remote = request.remote();
    std::unique_ptr<Channel> channel = request.accept(prepare_attempt(), private_data);
    active_ = false;
    qualifier_ = qualifier;
    path_ = {.local = {}, .remote = remote};
    deadline_.start(ia().settings().peer_timeout);
    begin_attempt(std::move(channel), DAT_EP_STATE_COMPLETION_PENDING);
}

void Endpoint::post_connection_event(DAT_EVENT_NUMBER number, Bytes private_data) noexcept {
    const size_t size = std::min(private_data.size(), private_data_.size());
    std::copy_n(private_data.begin(), size, private_data_.begin());
    auto& control_event = control_events_[number == DAT_CONNECTION_EVENT_ESTABLISHED ? 0 : 1];
    control_event->event.event_number = number;
    control_event->event.event_data.connect_event_data = {
        handle(), static_cast<DAT_COUNT>(size), size != 0 ? private_data_.data() : nullptr};
    config_.connect_evd->post(std::move(control_event));
}

void Endpoint::established(const Path& path, Bytes private_data) noexcept {
    deadline_.cancel();
    start_stall_check();
    path_ = path;
    set_state(DAT_EP_STATE_CONNECTED);
    counters.add(active_ ? TrafficCounter::established_active
                         : TrafficCounter::established_passive);
    log::trace(log::Topic::connection, "ep=%p connected by %s, qualifier %" PRIu64, handle(),
               path.link, qualifier_);
    // Programs recognise the accepting side by its lack of private data.
    post_connection_event(DAT_CONNECTION_EVENT_ESTABLISHED, active_ ? private_data : Bytes());
    if (!config_.srq && !within_watermarks(receives_held())) deadline_.start();
}

void Endpoint::closed(CloseReason reason, Bytes reject_data) noexcept {
    const bool was_connected =
        state_ == DAT_EP_STATE_CONNECTED || state_ == DAT_EP_STATE_DISCONNECT_PENDING;
    deadline_.cancel();
    set_state(DAT_EP_STATE_DISCONNECTED);
    flush_early_receives();
    if (config_.connectionless() && reason == CloseReason::disconnected) return;

    const Outcome outcome = outcome_of(reason);
    counters.add(outcome.counter);
    const bool is_warning = reason == CloseReason::unreachable || reason == CloseReason::timed_out;
    log::trace(is_warning ? log::Topic::warning : log::Topic::connection,
               "%s: connection with %s, qualifier %" PRIu64 ": %s", ia().name().c_str(),
               path_.remote.numeric().data(), qualifier_, outcome.text);
    post_connection_event(outcome.event, reject_data);
    // On hardware this event means that the endpoint holds no more shared receives, and programs
    // wait for it.
    if (config_.srq && was_connected) {
        ia().report(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
    }
}

void Endpoint::abort(CloseReason reason) noexcept {
    deadline_.cancel();
    if (stall_check_) stall_check_->timer.cancel();
    if (channel_ && !std::exchange(aborted_, true)) channel_->abort(reason);
}

void Endpoint::abort_and_wait(CloseReason reason) noexcept {
    if (!channel_) return;
    // Channel::abort() takes the endpoint's lock without releasing the control lock.
    wait_for_lock(ia().reactor, lock).unlock();
    abort(reason);
    channel_->await_closed();
}

uint64_t Endpoint::progress() const noexcept {
    return requests.finished() + receives.finished() + channel_->progress();
}

void Endpoint::disconnect(DAT_CLOSE_FLAGS flags) {
    require(flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG, bad_argument(2));
    if (config_.connectionless()) return;  // as in uDAPL 2.1.10
    if (!channel_ && state_ != DAT_EP_STATE_DISCONNECTED) fail_for_state();
    const bool graceful = flags == DAT_CLOSE_GRACEFUL_FLAG;
    std::unique_lock guard = wait_for_lock(ia().reactor, lock);
    const DAT_EP_STATE before = state_;
    if (before == DAT_EP_STATE_DISCONNECTED) return;
    if (graceful && (aborted_ || before == DAT_EP_STATE_DISCONNECT_PENDING)) return;
    counters.add(TrafficCounter::disconnects);
    if (graceful && before == DAT_EP_STATE_CONNECTED) {
        set_state(DAT_EP_STATE_DISCONNECT_PENDING);
        progress_at_deadline_ = progress();
        deadline_.start(ia().settings().close_timeout);
        guard.unlock();
        return channel_->close_gracefully();
    }
    guard.unlock();
    abort_and_wait(CloseReason::disconnected);
}

void Endpoint::on_deadline() noexcept {
    if (aborted_) return;
    std::unique_lock guard = lock_or_retry(lock, deadline_);
    if (!guard) return;
    CloseReason reason = CloseReason::disconnected;
    switch (state_) {
        case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: reason = CloseReason::timed_out; break;
        case DAT_EP_STATE_COMPLETION_PENDING: reason = CloseReason::accept_failed; break;
        case DAT_EP_STATE_CONNECTED:
            // The timer was started by receives beyond the hard watermark, or fired just before it
            // was cancelled.
            if (within_watermarks(receives_held())) return;
            reason = CloseReason::broken;
            break;
        case DAT_EP_STATE_DISCONNECT_PENDING: {
            const uint64_t now = progress();
            if (std::exchange(progress_at_deadline_, now) != now) {
                return deadline_.start(ia().settings().close_timeout);
            }
            log::warning("%s: graceful disconnect from %s made no progress; flushing its work",
                         ia().name().c_str(), path_.remote.numeric().data());
            break;
        }
        default: return;
    }
    guard.unlock();
    abort(reason);
}

void Endpoint::reset() {
    if (state_ == DAT_EP_STATE_UNCONNECTED) return;
    if (state_ != DAT_EP_STATE_DISCONNECTED) fail_for_state();
    abort_and_wait(CloseReason::disconnected);
    std::unique_ptr<Channel> spent;
    {
        const auto guard = wait_for_lock(ia().reactor, lock);
        spent = std::move(channel_);
    }
    spent.reset();
    reconfigure(EndpointConfig(config_));
    const std::lock_guard guard(lock);
    path_ = {};
    active_ = false;
    qualifier_ = 0;
    set_state(DAT_EP_STATE_UNCONNECTED);
}

ConnectSpec Endpoint::connect_target() {
    const Use<Endpoint> pinned(this);
    const auto guard = wait_for_lock(ia().reactor, lock);
    if (state_ != DAT_EP_STATE_CONNECTED) fail_for_state();
    if (!active_) {
        fail(error(DAT_INVALID_STATE),
             "that endpoint accepted its connection, so there is no service point to connect to");
    }
    return {
        .remote = path_.remote, .qualifier = qualifier_, .private_data = {}, .type_of_service = 0};
}

}  // namespace dapple
