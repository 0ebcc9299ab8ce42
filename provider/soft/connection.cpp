// A connection's life: set-up, failure and the end.
#include "provider/soft/connection.hpp"

#include "dat/common/status.hpp"

namespace dapple::soft {
namespace {

struct Verdict {
    const char* text;
    DAT_DTO_COMPLETION_STATUS status;  // of the request that caused it; flushed if none did
};

Verdict verdict_of(Fault fault) {
    constexpr auto access = DAT_DTO_ERR_REMOTE_ACCESS;
    constexpr auto responder = DAT_DTO_ERR_REMOTE_RESPONDER;
    switch (fault) {
        case Fault::invalid_key: return {"access with a key that is not valid", access};
        case Fault::wrong_zone: return {"access with another PZ's or endpoint's key", access};
        case Fault::out_of_bounds: return {"access outside the region", access};
        case Fault::no_privilege: return {"access without the privilege", access};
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

Connection::Connection(Commons& commons, const ChannelSpec& spec)
    : context_{spec.owner, commons.keys, *this, spec.zone, ++commons.connections_made},
      requester_(context_),
      responder_(context_, commons.arena, static_cast<SoftSharedQueue*>(spec.shared_queue)),
      commons_(commons),
      shared_queue_(static_cast<SoftSharedQueue*>(spec.shared_queue)),
      watch_(commons.reactor, [this](uint32_t events) { on_descriptor(events); }),
      timer_(commons.reactor, [this] { on_timer(); }) {
    ward_.connection = this;
    responder_.claimant.retry = [this] { on_shared_receive(); };
    Source::Place* place = places_.data();
    for (const EventQueue* queue : {spec.owner.receives.events(), spec.owner.requests.events()}) {
        auto* const source = queue != nullptr ? static_cast<Source*>(queue->source()) : nullptr;
        if (source == nullptr || source == places_[0].source) continue;
        place->source = source;
        place++->connection = this;
    }
    commons.keys.add_user(*this);
}

// It is closed or was never started, so nothing makes it join anything any more.
Connection::~Connection() {
    for (Source::Place& place : places_) {
        if (place.source != nullptr) place.source->remove(place);
    }
    commons_.warden.release(ward_);
    if (shared_queue_ != nullptr) shared_queue_->stop_waiting(responder_.claimant);
    commons_.keys.remove_user(*this);
    if (link_) commons_.stragglers.dispose(std::move(link_));
}

void Connection::dial(std::unique_ptr<Dialer> dialer) {
    dialer_ = std::move(dialer);
    link_ = dialer_->next(*this);
}

void Connection::accept(LinkRequest& offer, Bytes private_data) {
    link_ = offer.accept(*this, private_data);
}

void Connection::start() noexcept {
    const std::lock_guard guard(endpoint().lock);
    if (link_) return start_link();
    timer_.start();
}

void Connection::start_link() noexcept {
    context_.link = link_.get();
    link_closed_ = false;
    link_->start();
    update_watch();
}

void Connection::on_absent() noexcept {
    if (!dialer_) return finish(CloseReason::accept_failed, Fault::none);
    watch_.clear();
    link_closed_ = true;
    link_->close({});
    timer_.start();
}

// Nothing but the control lock's holder touches a connection that is still opening.
void Connection::dial_next() noexcept {
    link_.reset();
    const bool failed =
        guarded("dat_ep_connect", [&] { link_ = dialer_->next(*this); }) != DAT_SUCCESS;
    const std::lock_guard guard(endpoint().lock);
    if (link_) return start_link();
    const auto pause = failed ? std::nullopt : dialer_->pause();
    if (pause) return timer_.start(*pause);
    finish(failed ? CloseReason::unreachable : dialer_->failure(), Fault::none);
}

void Connection::on_established(const Path& path, const LinkTraits& traits,
                                Bytes private_data) noexcept {
    note_arrival();
    context_.traits = traits;
    socket_ = traits.socket_bound ? link_->descriptor() : -1;
    short_link_ = traits.short_messages ? link_.get() : nullptr;
    phase_ = Phase::open;
    endpoint().established(path, private_data);
    join_sources();
    arm_for_thread();
}

void Connection::close_gracefully() noexcept {
    const std::lock_guard guard(endpoint().lock);
    if (!is_open()) return;
    closer_.on_request();
    // A foreign peer knows nothing of this exchange, so only this side drains.
    if (!context_.traits.flow_control) closer_.on_peer(true, true);
    conclude(Haste::none);
}

void Connection::advance_close() noexcept {
    if (!requester_.has_waiting() && !requester_.has_in_flight()) closer_.on_idle();
    if (control() != told_signal_) send_status();
    if (told_signal_.closing) closer_.on_told();
    if (closer_.state() == CloseMachine::State::closed)
        finish(CloseReason::disconnected, Fault::none);
}

void Connection::abort(CloseReason reason) noexcept {
    const std::lock_guard guard(endpoint().lock);
    // What the peer has already done completes as done.
    constexpr int most_rounds = 8;
    for (int round = 0; round < most_rounds && is_open() && link_->receive(); ++round) {
    }
    finish(reason, reason == CloseReason::broken ? Fault::local : Fault::none);
}

void Connection::on_ended(CloseReason reason, Bytes reject_data) noexcept {
    finish(reason, Fault::none, reject_data);
}

void Connection::on_terminated(Fault fault) noexcept {
    const Verdict verdict = verdict_of(fault);
    log::warning("the peer broke the connection: %s", verdict.text);
    requester_.blame_next(verdict.status);
    finish(CloseReason::broken, Fault::none);
}

void Connection::fail(Fault fault) noexcept {
    const Verdict verdict = verdict_of(fault);
    if (verdict.status == DAT_DTO_ERR_REMOTE_ACCESS || fault == Fault::misaligned) {
        context_.count(TrafficCounter::access_violations);
    } else if (fault == Fault::protocol) {
        context_.count(TrafficCounter::malformed_frames);
    }
    log::warning("breaking a connection: %s", verdict.text);
    finish(CloseReason::broken, fault);
}

// The one way out.
void Connection::finish(CloseReason reason, Fault fault, Bytes reject_data) noexcept {
    if (phase_ == Phase::closed) return;
    // The link may keep the data in a buffer that closing frees.
    std::array<std::byte, max_private_data> data;
    const size_t size = std::min(reject_data.size(), data.size());
    std::copy_n(reject_data.begin(), size, data.begin());

    phase_ = Phase::closed;
    lane_ = Lane::general;
    has_output_ = false;
    watch_.clear();
    timer_.cancel();
    note_departure();
    if (link_ && !std::exchange(link_closed_, true)) {
        link_->close({fault, responder_.current_verb(), context_.ack});
    }
    // A sleeper's ppoll would keep the socket open.
    for (const Source::Place& place : places_) {
        if (place.watched) place.source->queue().interrupt_sleep();
    }
    requester_.flush();
    responder_.flush();
    endpoint().closed(reason, Bytes(data).first(size));
}

bool Connection::release_key(uint32_t key) noexcept {
    const std::lock_guard guard(endpoint().lock);
    context_.known = {};
    return !link_ || link_->revoke(key);
}

}  // namespace dapple::soft
