#include "provider/soft/shm/shm_link.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include "provider/soft/progress/threads.hpp"
#include "provider/soft/shm/records.hpp"

namespace dapple::soft::shm {
namespace {

using namespace std::chrono_literals;

// Both cores copy at once if a message goes in several fragments, but each fragment costs a slot's
// trip between them. Behind a backlog both are busy anyway. The last fragment is never the
// shortest.
constexpr uint32_t fragment_size(uint32_t total, uint32_t remaining, bool backlog, uint32_t span) {
    constexpr uint32_t smallest = 4 * 1024;
    constexpr uint32_t largest = 32 * 1024;
    const uint32_t wanted =
        backlog ? 2 * largest : std::clamp(total / 4 / smallest * smallest, smallest, largest);
    const uint32_t size = std::min(wanted, span / 7);
    return remaining < size + size / 2 ? remaining : size;
}

PayloadReference reference_in(const Slot& slot) {
    PayloadReference reference{};
    std::memcpy(&reference, slot.body.data(), sizeof reference);
    return reference;
}

// Tells a waiting peer that this end is at work, for as long as this object lives.
class LongCopy : NonCopyable {
public:
    explicit LongCopy(Side& own) noexcept : own_(own) {
        own_.in_long_copy.store(1, std::memory_order_relaxed);
    }
    ~LongCopy() { own_.in_long_copy.store(0, std::memory_order_relaxed); }

private:
    Side& own_;
};

}  // namespace

ShmLink::ShmLink(LinkOwner& owner, Attachment&& attachment) noexcept
    : owner_(owner),
      mapping_(std::move(attachment.segment)),
      own_(segment().sides[static_cast<size_t>(attachment.end)]),
      peers_(segment().sides[1 - static_cast<size_t>(attachment.end)]),
      reader_(segment(), static_cast<size_t>(attachment.end)),
      peer_(std::move(attachment.peer)),
      direct_(own_, peers_, *peer_, attachment.policy.direct),
      writer_(segment(), static_cast<size_t>(attachment.end)),
      socket_(std::move(attachment.socket)),
      grants_(own_, peers_, *peer_),
      split_(own_, peers_),
      peer_count_(attachment.peer_count),
      identity_(attachment.identity),
      peer_is_this_process_(peer_->process() == getpid()) {
    split_.open(attachment.policy.split_patience);
    update_span();
}

uint32_t ShmLink::update_span() noexcept {
    const uint32_t span = peer_count_ > few_peers ? narrow_bulk_size : bulk_size;
    writer_.set_span(span);
    return span;
}

void ShmLink::close(const Termination& termination) noexcept {
    revoke(every_key);
    own_.fault = static_cast<uint32_t>(termination.fault);
    own_.ack = termination.ack;
    own_.terminated = 1;
    owner_.task().unwatch();
    socket_.reset();
}

// ---- Output

Link::Pushed ShmLink::push(const Frame& message, const Sgl& payload, uint32_t& offset,
                           Ack ack) noexcept {
    if (message.has_payload() && message.length > short_size) {
        return push_fragments(message, payload, offset, ack);
    }
    const Pushed pushed = push_fragment(message, payload, 0, message.length, ack);
    if (pushed == Pushed::wholly && message.has_payload()) offset = message.length;
    return pushed;
}

Link::Pushed ShmLink::push_fragments(const Frame& message, const Sgl& payload, uint32_t& offset,
                                     Ack ack) noexcept {
    const LongCopy busy(own_);
    const bool backlog = writer_.has_backlog();
    const uint32_t span = update_span();
    room_wanted_ = 0;
    for (const uint32_t start = offset; offset != message.length;) {
        if (offset - start >= bulk_size) return Pushed::partly;
        if (!payload.may_fault && push_split(message, payload.spans, offset, ack)) continue;
        const uint32_t size = fragment_size(message.length, message.length - offset, backlog, span);
        const Pushed pushed = push_fragment(message, payload, offset, size, ack);
        if (pushed != Pushed::wholly) return pushed;
        split_.note_ring_traffic(size);
        offset += size;
    }
    return Pushed::wholly;
}

bool ShmLink::may_split() noexcept {
    return pieces_land_in_order && split_.is_enabled() && direct_.may_copy();
}

// Pushes one fragment by a split copy, or nothing.
bool ShmLink::push_split(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept {
    const uint32_t remaining = message.length - offset;
    if (remaining < SplitCopy::shortest || !peer_is_polling() || !split_.is_worth_trying() ||
        !may_split()) {
        return false;
    }
    std::array<iovec, max_segments> spans;
    const iovec& first = slice(payload, offset, remaining, spans).front();
    auto size = static_cast<uint32_t>(std::min<size_t>(first.iov_len, SplitCopy::longest));
    // What is left must include the whole tail.
    if (size != remaining) size = std::min(size, remaining - tail_size);
    if (size < SplitCopy::shortest || !writer_.has_room(0)) return false;

    const Bytes source(start_of(first), size - tail_size);
    PayloadReference reference{reinterpret_cast<uintptr_t>(source.data()), {}, remaining - size};
    std::memcpy(reference.tail.data(), source.data() + source.size(), tail_size);
    const uint32_t record = writer_.written();
    split_.offer(record);
    Slot& slot = writer_.slot();
    std::memcpy(slot.body.data(), &reference, sizeof reference);
    publish(slot, message, offset, size, flag::split, ack);
    if (!split_.send(record, source, *peer_)) return false;
    owner_.endpoint().counters.add(TrafficCounter::split_copies);
    offset += size;
    return true;
}

bool ShmLink::push_status(Ack ack, ControlState control) noexcept {
    if (!writer_.has_room(0)) {
        room_wanted_ = 0;
        return false;
    }
    Slot& slot = writer_.slot();
    slot.length = control.wanted;
    publish(slot, status_kind,
            (control.closing ? flag::closing : 0) | (control.drained ? flag::drained : 0), ack);
    return true;
}

bool ShmLink::flush() noexcept {
    full_fence();
    wake_if_asked(wake::for_input);
    writer_.expect_payload();
    update_span();
    return true;
}

// ---- Input

Link::Input ShmLink::receive(FrameSink& sink) noexcept {
    // In a ping-pong, looking for a second record would cost a cache miss before the first is
    // delivered. A peer that has hung up adds no more, and its end follows its last record. One
    // that has nudged may have left the library since.
    const bool is_reply = std::exchange(pushed_since_receive_, false) && last_batch_ == 1;
    const bool takes_all = std::exchange(has_backlog_, false) || hung_up_ || peer_is_waiting() ||
                           (was_polling_ && peer_gave_up());
    const uint32_t max_records = takes_all ? slot_count + 1 : is_reply ? 1 : 32;
    const uint32_t max_bytes = takes_all ? UINT32_MAX : bulk_size / 4;
    uint32_t records = 0;
    for (uint32_t bytes = 0; records < max_records && bytes < max_bytes && sink.wants_input();
         ++records) {
        const Slot* const slot = reader_.peek();
        if (slot == nullptr) {
            if (hung_up_) [[unlikely]]
                report_end(sink);
            break;
        }
        bytes += slot->kind != status_kind ? std::min(read_once(slot->length), bulk_size) : 0;
        const Delivered delivered = deliver_short(*slot, sink);
        if (delivered == Delivered::closed ||
            (delivered == Delivered::not_short && !deliver_other(*slot, sink))) {
            return Input::some;
        }
    }
    last_batch_ = records;
    return records != 0 ? Input::some : Input::none;
}

bool ShmLink::deliver_other(const Slot& slot, FrameSink& sink) noexcept {
    const uint8_t flags = read_once(slot.flags);
    Frame frame =
        decode(slot, static_cast<FrameType>(read_once(slot.kind)), flags, read_once(slot.length));
    if (frame.type > FrameType::atomic_response || frame.type == FrameType::immediate) {
        return reject_record();
    }
    if (!frame.has_payload()) {
        std::memcpy(&frame.operand, slot.body.data(), sizeof frame.operand);
        std::memcpy(&frame.swap, slot.body.data() + sizeof frame.operand, sizeof frame.swap);
        const bool retracted = needs_claim(frame) && !reader_.claim();
        if (!retracted && !sink.on_frame(frame, 0, {})) return false;
    } else if ((flags & flag::placed) != 0) {
        if (frame.type != FrameType::send || frame.length == 0) return reject_record();
        if (!sink.on_frame(frame, frame.length, {})) return false;
    } else {
        const LongCopy busy(own_);
        if (!frame.last && frame.length > inline_capacity) {
            frame.remaining = reference_in(slot).remaining;
        }
        if ((flags & flag::split) == 0) return deliver_payload(slot, frame, sink) == Delivered::yes;
        if (!deliver_split(slot, frame, sink)) return false;
        consume(frame.length);
        return true;
    }
    consume(0);
    return true;
}

// A fragment whose split copy is cancelled comes again, through the ring.
bool ShmLink::deliver_split(const Slot& slot, const Frame& frame, FrameSink& sink) noexcept {
    const uint32_t record = reader_.consumed();
    if (frame.length < SplitCopy::shortest || frame.length > SplitCopy::longest ||
        !split_.was_offered(record)) {
        return reject_record();
    }
    if ((needs_claim(frame) && !reader_.claim()) || !split_.is_on_offer(record)) return true;
    const uint32_t size = frame.length - tail_size;
    std::array<iovec, max_segments> spans;
    const Spans room = may_split() ? sink.placement(frame, 0, size, spans) : Spans();
    if (room.empty()) {
        split_.decline(record);
        return true;
    }
    const PayloadReference reference = reference_in(slot);
    return !split_.receive(record, reference.position, room, size, *peer_) ||
           sink.on_frame(frame, size, reference.tail);
}

bool ShmLink::reject_record() noexcept {
    owner_.on_malformed();
    return false;
}

// The ring is empty, and the peer has closed its socket or died.
void ShmLink::report_end(FrameSink& sink) noexcept {
    if (!sink.on_ack(peers_.ack)) return;
    const uint32_t fault = peers_.terminated != 0 ? peers_.fault.load() : 0;
    if (fault == static_cast<uint32_t>(Fault::none)) {
        return owner_.on_ended(CloseReason::disconnected, {});
    }
    owner_.on_terminated(static_cast<Fault>(std::min(fault, static_cast<uint32_t>(Fault::local))));
}

// ---- Waking

void ShmLink::wake_if_first(uint32_t reason) noexcept {
    if ((peers_.wake_state.fetch_and(~reason) & reason) != 0) send_wake_up();
}

// If the socket is full, the peer has wake-ups enough. If it is broken, that shows as input.
void ShmLink::send_wake_up() noexcept {
    send_message(socket_.get(), Message::wake_up);
    owner_.endpoint().counters.add(TrafficCounter::wakeups_sent);
}

void ShmLink::drain_socket() noexcept {
    while (!hung_up_) {
        const Received received = receive_message(socket_.get());
        if (received.outcome == Received::Outcome::nothing) return;
        hung_up_ = received.outcome != Received::Outcome::message;
        const int file = received.files[0].get();
        if (const auto region = received.as<RegionMessage>();
            region && region->type == Message::region) {
            direct_.map(*region, file);
        } else if (received.size != 0 && received.type() == Message::liveness_lock) {
            peer_->attach_liveness_lock(file);
        }
    }
}

bool ShmLink::watch(const Interest& interest) noexcept {
    // A ring does not show its writer's death, so the task always watches for a hang-up.
    const bool is_waiter = interest.watcher == Interest::Watcher::waiter;
    if (!watch_or_break(owner_, socket_.get(), is_waiter ? EPOLLRDHUP : EPOLLIN | EPOLLRDHUP))
        return true;
    if (std::exchange(grants_receives_, interest.polls_for_receives) && !grants_receives_) {
        grants_.withdraw_receives();
    }
    if (interest.watcher == Interest::Watcher::poller) {
        own_.polling_thread.store(interest.polling_thread, std::memory_order_relaxed);
        // A peer will not escalate for what it sent to an end that was armed or that it had nudged,
        // nor for what it sent before it went to sleep.
        const bool peer_saw_polling =
            (own_.wake_state.exchange(wake::polling) & wake::polling) != 0;
        was_polling_ = true;
        if (hung_up_) owner_.task().submit();
        if ((peer_saw_polling && !peer_is_waiting()) || reader_.peek() == nullptr) return true;
        has_backlog_ = true;
        return false;
    }
    own_.wake_state = (interest.input ? wake::for_input : 0) |
                      (interest.room ? wake::for_room : 0) |
                      (interest.polls_for_receives ? wake::polls_for_receives : 0);
    full_fence();
    const auto has_work = [&] {
        return (interest.input && (hung_up_ || reader_.peek() != nullptr)) ||
               (interest.room && writer_.has_room(room_wanted_));
    };
    // A writer that saw this end polling has put off its fence to its next poll. Its record leaves
    // its store buffer well within this time, and otherwise its watchdog makes the fence.
    if (std::exchange(was_polling_, false)) {
        for (const auto until = Clock::now() + 1us; !has_work() && Clock::now() < until;)
            cpu_relax();
    }
    return !has_work();
}

// ---- Escalation

Link::PeerState ShmLink::probe(FrameSink& sink) noexcept {
    const uint32_t consumed = peers_.consumed.load(std::memory_order_acquire);
    const bool is_busy = peers_.in_long_copy.load(std::memory_order_relaxed) != 0;
    writer_.note_consumed(consumed);
    // A peer that has been woken needs nothing more from this end.
    const bool has_unread = writer_.unread_records() != 0 && peer_is_polling();
    sink.on_ack(peers_.ack.load(std::memory_order_acquire));
    return {consumed, has_unread, is_busy};
}

// This is about a thread's wake-up, and outlasts an interrupt.
Clock::duration ShmLink::reaction_time() const noexcept { return 12us; }

bool ShmLink::can_see_pickup() const noexcept {
    // A post that waited in the middle of the peer's stream would hold that stream up.
    if (peer_is_streaming() && has_input()) return false;
    return !peer_is_this_process_ ||
           peers_.polling_thread.load(std::memory_order_relaxed) != current_thread();
}

bool ShmLink::give_up_on_polls(uint32_t new_state) noexcept {
    uint32_t polling = wake::polling;
    return peers_.wake_state.compare_exchange_strong(polling, new_state);
}

void ShmLink::nudge() noexcept {
    if (!give_up_on_polls(0)) return;
    owner_.endpoint().counters.add(TrafficCounter::nudges_sent);
    send_wake_up();
}

bool ShmLink::can_retract(const Frame& request) noexcept {
    return direct_.select(request.key) && direct_.allows(request) &&
           (direct_.is_mapped() || direct_.can_copy(request));
}

bool ShmLink::retract(uint32_t count) noexcept {
    if (!writer_.retract(count)) return false;
    give_up_on_polls(wake::for_input);
    return true;
}

// ---- Direct access

// Reading the socket may take a wake-up that was meant for the task or a waiter, so the task runs.
bool ShmLink::select_after_files(uint32_t key) noexcept {
    drain_socket();
    owner_.task().submit();
    return direct_.select(key);
}

Link::Placed ShmLink::place(const Frame& request, const Sgl& local, uint32_t& offset,
                            Ack ack) noexcept {
    room_wanted_ = 0;
    return place<Sgl>(request, local, offset, ack);
}

// The record is published before `closing` is read, and the peer sets that before its last look at
// the ring. So a Send that completes here is delivered, even by a peer that is disconnecting.
Link::Placed ShmLink::place_send(Frame send, const Sgl& payload, Ack ack) noexcept {
    if (!direct_.fill_receive(payload, send.length)) return Placed::no;
    publish(writer_.slot(), send, 0, send.length, flag::placed, ack);
    full_fence();
    if (!peer_has(wake::polls_for_receives)) wake_if_asked(wake::for_input);
    return peers_.closing == 0 ? Placed::wholly : Placed::unconfirmed;
}

void ShmLink::take_placed_sends(FrameSink& sink) noexcept {
    own_.closing = 1;
    full_fence();
    for (uint32_t ahead = 0; ahead < slot_count; ++ahead) {
        const Slot* const slot = reader_.peek(ahead);
        if (slot == nullptr) return;
        const uint8_t flags = read_once(slot->flags);
        if (slot->kind != static_cast<uint8_t>(FrameType::send) || (flags & flag::placed) == 0)
            continue;
        const Frame frame = decode(*slot, FrameType::send, flags, read_once(slot->length));
        if (frame.length == 0 || !sink.on_frame(frame, frame.length, {})) return;
    }
}

// A peer whose death could not be seen might leave its mark for good, so it gets no grant.
void ShmLink::grant(const Grant& grant) noexcept {
    if (!peer_->has_liveness_lock() && !std::exchange(looked_for_liveness_lock_, true)) {
        drain_socket();
        owner_.task().submit();
    }
    if (peer_->has_liveness_lock()) grants_.grant(grant, socket_.get());
}

bool ShmLink::revoke(uint32_t key) noexcept {
    const bool revoked = grants_.revoke(key);
    if (split_.peer_may_be_copying() && !grants_.cancel_access()) return false;
    split_.note_peer_has_let_go();
    return revoked;
}

}  // namespace dapple::soft::shm
