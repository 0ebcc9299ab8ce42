// A connection's turns: how each ends, and those of a consumer's posts and polls.
#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {

Driver::Driver(Owner& owner, QueuePair& qp, Task& task, Watchdog& watchdog) noexcept
    : qp_(qp), owner_(owner), task_(task), watchdog_(watchdog) {
    const ChannelOwner& endpoint = qp.state.endpoint;
    for (const EventQueue* queue : {endpoint.receives.events(), endpoint.requests.events()}) {
        auto* const poller = queue != nullptr ? static_cast<Poller*>(queue->source()) : nullptr;
        if (poller == nullptr || poller == entries_[0].poller) continue;
        PollEntry& entry = entries_[entry_count_++];
        entry.poller = poller;
        entry.driver = this;
    }
}

void Driver::start(Link& link, Carrier& carrier, bool is_fast) noexcept {
    link_ = &link;
    carrier_ = &carrier;
    fast_link_ = is_fast ? &link : nullptr;
    open_ = true;
    join_pollers();
    if (!watch()) task_.submit();
}

void Driver::stop() noexcept {
    open_ = false;
    for (auto* flag : {&polling_, &has_output_, &awaits_peer_, &holds_ack_, &has_reservations_}) {
        *flag = false;
    }
    fast_ = Fast::nothing;
    update_watchdog();
    // A sleeper's ppoll would keep the link's socket open.
    for (const PollEntry& entry : entries()) {
        if (entry.has_sleeper) entry.poller->queue().interrupt_sleep();
    }
}

void Driver::join_pollers() noexcept {
    for (PollEntry& entry : entries()) {
        if (!entry.listed) [[unlikely]]
            entry.poller->add(entry);
    }
}

// ---- Turns

Link::Input Driver::Turn::receive() noexcept {
    if (!driver_.open_ || !sink.wants_input()) return Link::Input::none;
    const Link::Input input = driver_.link_->receive(sink);
    if (input != Link::Input::none) driver_.arrivals_ += 1;
    return input;
}

void Driver::Turn::transmit() noexcept {
    if (driver_.open_) driver_.survives(driver_.qp_.transmit(held_));
}

void Driver::end_turn(Hold hold, EventQueue* held) noexcept {
    if (!open_) return;
    if (link_->peer_is_waiting()) hold = Hold::nothing;
    const bool delays_acks = qp_.state.traits.peer_nudges && delayed_ack_.may_delay();
    if (!is_polled()) hold = std::min(hold, !polling_ && delays_acks ? Hold::acks : Hold::nothing);
    announce_mode(delays_acks);
    qp_.flush_output(hold, polling_, held);
    if (qp_.has_closed()) return owner_.end(Fault::none);
    link_->publish(qp_.state.ack);
    link_->set_blocked(qp_.is_blocked());  // the status itself may have found no room

    has_output_ = qp_.is_holding() || qp_.is_blocked();
    holds_ack_ = !polling_ && qp_.is_holding();
    has_reservations_ = qp_.responder.has_reservations();
    awaits_peer_ = awaits_peer();
    if (!awaits_peer_) stall_.reset();
    update_waiting();
    update_fast_path();
    update_watchdog();
    if (polling_ && output_needs_thread()) return leave_polling_mode(false);
    if (polling_ || is_serving()) return;
    if (watched_.polls_for_receives) qp_.responder.grant_receives();
    if ((qp_.is_blocked() || interest() != watched_) && !watch()) submit_after_call();
}

// A change makes a status due. A shared-memory peer sees the mode and any stream for itself, and
// needs that status only as a reason to look again once it has taken all other input.
void Driver::announce_mode(bool delays_acks) noexcept {
    const bool tells_mode = qp_.state.traits.peer_nudges;
    const bool has_more = qp_.is_blocked() || (tells_mode && stream_.is_established());
    const bool holds_more = polling_ && has_more && !qp_.is_blocked_unseen();
    link_->set_blocked(qp_.is_blocked());  // before the status that makes the peer look
    qp_.announce(holds_more, tells_mode && (polling_ || delays_acks));
}

void Driver::update_fast_path() noexcept {
    if (fast_link_ == nullptr || !open_ || !qp_.is_clear()) {
        fast_ = Fast::nothing;
        return;
    }
    const bool listed = std::ranges::all_of(entries(), &PollEntry::listed);
    const bool next_poll_suffices = is_polled() && listed && !qp_.responder.has_unexpected() &&
                                    !qp_.responder.peer_awaits_credit();
    fast_ = next_poll_suffices ? Fast::everything : Fast::posts;
}

// Makes a consumer's call, and then takes the wake-ups that leave_to_consumer() left to it. Returns
// true if either got anything done.
template <typename Call>
bool Driver::taking_wake_ups(EventQueue* held, Call&& call) noexcept {
    // Shared memory in polling mode seldom gets one, and the exchange would slow every call.
    const bool expects_one = !polling_ || qp_.state.traits.peer_nudges;
    if (expects_one) call_state_.store(in_call, std::memory_order_relaxed);
    is_in_call_ = true;
    const bool productive = call();
    is_in_call_ = false;
    if (call_state_.load(std::memory_order_relaxed) == 0) return productive;
    const uint32_t events = call_state_.exchange(0) & ~in_call;
    return (events != 0 && open_ && take_wake_up(events, held)) || productive;
}

// ---- Posts

void Driver::post_request(Cookie& cookie, Segments segments, const Operands* operands) noexcept {
    taking_wake_ups(nullptr, [&] {
        issue_request(cookie, segments, operands);
        return true;
    });
}

void Driver::issue_request(Cookie& cookie, Segments segments, const Operands* operands) noexcept {
    qp_.state.count(TrafficCounter::general_path_posts);
    const Post post{
        Clock::now(), cookie.length, qp_.requester.has_in_flight() || qp_.requester.has_waiting(),
        qp_.state.traits.uses_system_calls && qp_.state.unflushed && stream_.is_established()};
    qp_.requester.enqueue(cookie, segments, operands);
    if (!qp_.is_blocked() && !survives(qp_.transmit(nullptr))) return;
    // The credit, acknowledgement or room that the request waits for may have come.
    const bool awaits_input = qp_.requester.has_waiting() && !qp_.state.traits.uses_system_calls;
    if (post_run_.is_due_to_poll(post.length, post.overlapped) || awaits_input) poll_in_post();
    if (open_) finish_post(post);
}

void Driver::take_input_in_post(Hold hold) noexcept {
    Turn turn(*this, nullptr);
    turn.hold = hold;
    if (turn.receive() != Link::Input::none) note_arrival_by_consumer();
    turn.transmit();
    escalate_for_waiter(turn);
}

void Driver::poll_in_post() noexcept {
    take_input_in_post(Hold::everything);
    polled_at_ = Clock::now();
}

void Driver::finish_inline_post(uint32_t length, bool overlapped) noexcept {
    taking_wake_ups(nullptr, [&] {
        const Post post{Clock::now(), length, overlapped};
        if (post_run_.is_due_to_poll(length, overlapped)) poll_in_post();
        if (open_) finish_post(post);
        return true;
    });
}

// Ends the turn of a post whose request the queue pair has taken.
void Driver::finish_post(Post post) noexcept {
    constexpr uint32_t longest_brief_copy = 4096;
    posts_ += 1;
    join_pollers();
    const bool starts_exchange =
        !post.overlapped && (waited_ || !is_polled() || link_->peer_gave_up());
    if (!qp_.requester.has_in_flight() && qp_.is_clear() && !qp_.state.unflushed) {
        // The request was placed directly, so there is nothing to time.
        return end_turn(Hold::acks, nullptr);
    }
    const Hold hold = hold_for_post(post);
    // The turn that began to hold the stream's output has arranged for all that follows.
    if (!post.follows_held_output || hold != Hold::everything || !is_polled() || !qp_.is_clear()) {
        end_turn(hold, nullptr);
    }
    if (starts_exchange && open_) await_pickup();
    // A short post whose output is held back has taken next to no time.
    const bool was_brief = qp_.state.unflushed && post.length <= longest_brief_copy;
    last_post_ = was_brief ? std::max(post.start, polled_at_.get()) : Clock::now();
}

Hold Driver::hold_for_post(Post post) noexcept {
    if (!polling_) delayed_ack_.note_post(post.start - last_served_.get());
    stream_.note_post(post.start - last_post_.get(), post.overlapped,
                      waited_ || idle_polls_ == polls_of_a_wait);
    waited_ = false;
    idle_polls_ = 0;
    // A sender may be too busy posting to poll, and each acknowledgement would then wake a thread.
    if (stream_.is_established()) enter_polling_mode();

    const bool in_stream = stream_.is_established() || !qp_.state.traits.uses_system_calls;
    if (post.overlapped && in_stream && post.start - held_since_ < StreamDetector::longest_hold &&
        ++posts_held_ < StreamDetector::most_posts_held) {
        return Hold::everything;
    }
    held_since_ = post.start;
    posts_held_ = 0;
    return Hold::acks;
}

void Driver::post_receive(Cookie& cookie, Segments segments) noexcept {
    cookie.keep(segments);
    qp_.responder.add_receive(cookie);
    if (!open_) return;
    qp_.state.count(TrafficCounter::general_path_posts);
    const bool peer_waits = qp_.responder.has_unexpected() || qp_.responder.peer_awaits_credit();
    if (is_polled() && !peer_waits) {
        has_output_ = has_output_ || qp_.responder.peer_will_need_credit();
        return;
    }
    Turn turn(*this, nullptr);
    // A peer that has been waiting since before the connection went quiet now seldom nudges.
    if (!peer_waits || (polling_ && idle_polls_ < polls_of_a_wait)) turn.hold = Hold::acks;
    if (peer_waits) turn.transmit();
}

// ---- Polls

bool Driver::poll(EventQueue* held, bool has_input) noexcept {
    const std::unique_lock guard(lock(), std::try_to_lock);
    if (!guard || !open_) return false;
    lock().note_use();
    return taking_wake_ups(held, [&] { return poll_locked(held, has_input); });
}

bool Driver::poll_locked(EventQueue* held, bool has_input) noexcept {
    Sink sink(*this, held);
    const bool arrived =
        has_input && sink.wants_input() && link_->receive(sink) != Link::Input::none;
    idle_polls_ = arrived ? 0 : std::min<uint8_t>(idle_polls_ + 1, polls_of_a_wait);
    if (!open_ || (!arrived && !has_output_)) return arrived;

    const uint64_t moved = qp_.state.bytes_sent + qp_.requester.progress();
    if (arrived) {
        arrivals_ += 1;
        qp_.state.count(TrafficCounter::general_path_arrivals);
        note_arrival_by_consumer();
    }
    {
        Turn turn(*this, held);
        // Acknowledgements wait a few polls for a reply to carry them. A stream's output waits as
        // long, since MPI libraries poll between any two posts.
        if (idle_polls_ < polls_of_a_wait) {
            const bool in_stream = stream_.is_established() && !qp_.responder.has_responses();
            turn.hold = in_stream ? Hold::everything : Hold::acks;
        }
        turn.transmit();
        if (arrived) escalate_for_waiter(turn);
    }
    // The time that these system calls took is no pause in the consumer's stream.
    if (arrived && stream_.is_established() && qp_.state.traits.uses_system_calls) {
        last_post_ = Clock::now();
    }
    return arrived || qp_.state.bytes_sent + qp_.requester.progress() != moved;
}

void Driver::finish_poll(EventQueue& held) noexcept {
    Turn turn(*this, &held);
    turn.hold = Hold::acks;
    if (link_->peer_is_waiting()) turn.receive();
    turn.transmit();
}

// The peer may itself be in await_pickup(), so its requests are acknowledged at once.
void Driver::poll_for_post() noexcept {
    const std::unique_lock guard(lock(), std::try_to_lock);
    if (guard && open_) take_input_in_post(Hold::nothing);
}

// ---- Disconnecting

void Driver::begin_close() noexcept {
    const Turn turn(*this, nullptr);
    qp_.begin_close();
}

// The control lock is held, so nothing may wait for one of the consumer's pages.
class Driver::AckSink final : public FrameSink {
public:
    explicit AckSink(Driver& driver) noexcept : sink_(driver, nullptr) {}

    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override {
        const bool placed_by_peer = frame.type == FrameType::send && placed != 0 && rest.empty();
        return !placed_by_peer || sink_.on_frame(frame, placed, rest);
    }
    Spans placement(const Frame&, uint32_t, uint32_t, std::span<iovec>) noexcept override {
        return {};
    }
    bool on_ack(Ack ack) noexcept override { return sink_.on_ack(ack); }
    bool on_control(ControlState /*control*/) noexcept override { return true; }
    bool wants_input() const noexcept override { return true; }

private:
    Sink sink_;
};

void Driver::drain() noexcept {
    constexpr int max_rounds = 8;
    AckSink sink(*this);
    for (int round = 0; round < max_rounds && open_; ++round) {
        if (link_->receive(sink) == Link::Input::none) break;
    }
    if (open_) link_->probe(sink);
}

void Driver::take_placed_sends() noexcept {
    Sink sink(*this, nullptr);
    link_->take_placed_sends(sink);
}

}  // namespace dapple::soft
