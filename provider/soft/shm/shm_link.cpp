#include "provider/soft/shm/shm_link.hpp"

#include <sys/epoll.h>

#include "provider/soft/shm/short.hpp"

namespace dapple::soft::shm {
namespace {

constexpr bool has_payload(FrameType type) {
    return type == FrameType::send || type == FrameType::write || type == FrameType::read_response;
}

// Both cores copy at once if a message goes in several pieces, as behind a backlog they do anyway,
// and each piece costs a slot's round between them. The last is never shorter than the tail.
constexpr uint32_t piece_size(uint32_t total, uint32_t remaining, bool backlog) {
    constexpr uint32_t smallest = 4 * 1024;
    constexpr uint32_t largest = 32 * 1024;
    const uint32_t piece =
        backlog ? 2 * largest : std::clamp(total / 4 / smallest * smallest, smallest, largest);
    return remaining < piece + piece / 2 ? remaining : piece;
}

}  // namespace

ShmLink::ShmLink(LinkOwner& owner, Descriptor& socket, Mapping& shared, End end) noexcept
    : owner_(owner),
      mapping_(std::move(shared)),
      own_(segment().sides[static_cast<size_t>(end)]),
      peers_(segment().sides[1 - static_cast<size_t>(end)]),
      reader_(segment(), static_cast<size_t>(end)),
      writer_(segment(), static_cast<size_t>(end)),
      socket_(std::move(socket)),
      placer_(own_, peers_),
      granter_(own_, peers_),
      splitter_(own_, peers_) {}

void ShmLink::open(std::shared_ptr<Peer> peer, const CopyPolicy& policy, const Path& path,
                   Bytes private_data) noexcept {
    peer_ = std::move(peer);
    may_copy_ = policy.direct;
    splitter_.open(policy.split_patience);
    owner_.on_established(path, LinkTraits{.shares_destinations = true, .short_messages = true},
                          private_data);
}

void ShmLink::close(const Termination& termination) noexcept {
    revoke(every_key);
    own_.farewell_fault = static_cast<uint32_t>(termination.fault);
    own_.farewell_executed = termination.ack.executed;
    own_.farewell_credits = termination.ack.credits;
    own_.farewell_said = 1;
    socket_.reset();
}

// ---- Output

void ShmLink::wake(uint32_t reason) noexcept {
    if ((peers_.attention.fetch_and(~reason) & reason) == 0) return;
    // If the socket is full, the peer has wake-ups enough; if it is broken, that shows as input.
    send_message(socket_.get(), Message::wake_up);
    owner_.endpoint().counters.add(TrafficCounter::wakeups_sent);
}

bool ShmLink::push(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept {
    const bool carries = has_payload(message.type);
    if (carries && message.length > inline_capacity)
        return push_bulk(message, payload, offset, ack);
    if (!writer_.has_room(room_wanted_ = 0)) [[unlikely]]
        return false;
    Slot& slot = writer_.slot();
    if (carries) {
        gather(slot.body.data(), payload, 0, offset = message.length);
    } else {
        const std::array operands{message.operand, message.swap};
        std::memcpy(slot.body.data(), operands.data(), sizeof operands);
    }
    const uint8_t pace = writer_.is_streaming() ? flag::streaming : 0;
    publish(slot, message, 0, message.length, flags_of(message, true) | pace, ack);
    return true;
}

bool ShmLink::push_bulk(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept {
    const bool backlog = writer_.has_backlog();
    for (const uint32_t start = offset; offset - start < bulk_size;) {
        if (push_split(message, payload, offset, ack)) {
            if (offset == message.length) return true;
            continue;
        }
        const uint32_t size = piece_size(message.length, message.length - offset, backlog);
        if (!writer_.has_room(room_wanted_ = size)) return false;
        const uint64_t place = writer_.claim_bulk(size);
        gather(writer_.bulk() + place, payload, offset, size);
        const bool last = offset + size == message.length;
        Slot& slot = writer_.slot();
        std::memcpy(slot.body.data(), &place, sizeof place);
        publish(slot, message, offset, size, flags_of(message, last), ack);
        splitter_.note_ring_traffic(size);
        offset += size;
        if (last) return true;
    }
    return false;
}

bool ShmLink::may_split() noexcept {
    return pieces_land_in_order && may_copy_ && splitter_.is_enabled() && peer_->allows_copies();
}

// Takes one piece, or nothing.
bool ShmLink::push_split(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept {
    const uint32_t remaining = message.length - offset;
    if (remaining < Splitter::shortest) return false;
    const bool polling =
        (peers_.attention.load(std::memory_order_relaxed) & attention::polling) != 0;
    if (!polling || !splitter_.is_worth_trying() || !may_split()) return false;
    std::array<iovec, max_segments> spans;
    const iovec& first = slice(payload, offset, remaining, spans).front();
    auto size = static_cast<uint32_t>(std::min<size_t>(first.iov_len, Splitter::longest));
    const bool last = size == remaining;
    // What is left must be long enough to be looked for in the bulk area.
    if (!last) size = std::min(size, remaining - inline_capacity - 1);
    if (size < Splitter::shortest || !writer_.has_room(0)) return false;

    const Bytes source(start_of(first), size - tail_size);
    SplitNotice notice{reinterpret_cast<uintptr_t>(source.data()), {}};
    std::memcpy(notice.tail.data(), source.data() + source.size(), tail_size);
    const uint32_t record = writer_.sequence();
    splitter_.offer(record);
    Slot& slot = writer_.slot();
    std::memcpy(slot.body.data(), &notice, sizeof notice);
    publish(slot, message, offset, size, flags_of(message, last) | flag::split, ack);
    if (!splitter_.send(record, source, *peer_)) return false;
    owner_.endpoint().counters.add(TrafficCounter::split_copies);
    offset += size;
    return true;
}

bool ShmLink::push_status(Ack ack, ControlState control) noexcept {
    if (!writer_.has_room(0)) return false;
    const uint8_t flags =
        (control.closing ? flag::closing : 0) | (control.drained ? flag::drained : 0);
    Slot& slot = writer_.slot();
    slot.length = control.wanted;
    publish(slot, status_kind, flags, ack);
    return true;
}

bool ShmLink::flush() noexcept {
    full_fence();
    wake_if_asked(attention::wake_for_input, std::memory_order_relaxed);
    writer_.expect_payload();
    return true;
}

// ---- Input

bool ShmLink::receive() noexcept {
    // In a ping-pong, looking for a second record would cost a cache miss before the first is
    // delivered.
    const bool answered = std::exchange(spoke_, false) && last_batch_ == 1;
    const uint32_t most_records = answered ? 1 : 32;
    constexpr uint32_t most_bytes = bulk_size / 4;
    uint32_t records = 0;
    for (uint32_t bytes = 0; records < most_records && bytes < most_bytes; ++records) {
        const Slot* const slot = reader_.peek();
        if (slot == nullptr) {
            if (hung_up_) [[unlikely]]
                report_end();
            break;
        }
        uint32_t payload_size = 0;
        if (!deliver(*slot, payload_size)) [[unlikely]]
            return true;
        bytes += payload_size;
        consume(payload_size);
    }
    last_batch_ = records;
    return records != 0;
}

[[gnu::always_inline]] inline bool ShmLink::deliver(const Slot& slot,
                                                    uint32_t& payload_size) noexcept {
    const uint8_t kind = read_once(slot.kind);
    const uint8_t flags = read_once(slot.flags);
    Frame frame{.type = static_cast<FrameType>(kind),
                .last = (flags & flag::last) != 0,
                .solicited = (flags & flag::solicited) != 0,
                .invalidates = (flags & flag::invalidates) != 0,
                .with_immediate = (flags & flag::with_immediate) != 0,
                .length = read_once(slot.length),
                .key = read_once(slot.key),
                .immediate = read_once(slot.immediate),
                .address = read_once(slot.address)};
    if ((flags & flag::streaming) != 0) reader_.keep_distance();

    writer_.note_consumed(read_once(slot.consumed));
    const Ack ack = read_once(slot.ack);
    if (ack != peer_ack_ && !owner_.on_ack(peer_ack_ = ack)) [[unlikely]]
        return false;

    if (has_payload(frame.type)) [[likely]] {
        payload_size = frame.length;
        if ((flags & flag::split) != 0) return deliver_split(slot, frame);
        const std::byte* const payload = reader_.payload(slot, frame.length);
        if (payload == nullptr) [[unlikely]]
            return reject_record();
        return owner_.on_frame(frame, 0, {payload, frame.length});
    }
    if (kind == status_kind) {
        return owner_.on_control(
            {frame.length, (flags & flag::closing) != 0, (flags & flag::drained) != 0});
    }
    if (frame.type > FrameType::atomic_response || frame.type == FrameType::immediate)
        return reject_record();
    std::memcpy(&frame.operand, slot.body.data(), sizeof frame.operand);
    std::memcpy(&frame.swap, slot.body.data() + sizeof frame.operand, sizeof frame.swap);
    return owner_.on_frame(frame, 0, {});
}

// A piece that is called off comes again, through the ring.
bool ShmLink::deliver_split(const Slot& slot, const Frame& frame) noexcept {
    const uint32_t record = reader_.consumed() + 1;
    if (frame.length < Splitter::shortest || frame.length > Splitter::longest ||
        !splitter_.was_offered(record)) {
        return reject_record();
    }
    if (!splitter_.is_on_offer(record)) return true;
    const uint32_t size = frame.length - tail_size;
    std::array<iovec, max_segments> spans;
    const Spans room = may_split() ? owner_.destination(frame, 0, size, spans) : Spans();
    if (room.empty()) {
        splitter_.decline(record);
        return true;
    }
    SplitNotice notice;
    std::memcpy(&notice, slot.body.data(), sizeof notice);
    return !splitter_.receive(record, notice.source, room, size, *peer_) ||
           owner_.on_frame(frame, size, notice.tail);
}

bool ShmLink::reject_record() noexcept {
    owner_.on_malformed();
    return false;
}

// The ring is empty, and the peer has closed its socket or died.
void ShmLink::report_end() noexcept {
    if (peers_.farewell_said == 0) return owner_.on_ended(CloseReason::disconnected, {});
    if (!owner_.on_ack({peers_.farewell_executed, peers_.farewell_credits})) return;
    const uint32_t fault = peers_.farewell_fault;
    if (fault == static_cast<uint32_t>(Fault::none))
        return owner_.on_ended(CloseReason::disconnected, {});
    owner_.on_terminated(static_cast<Fault>(std::min(fault, static_cast<uint32_t>(Fault::local))));
}

// ---- Sleeping

uint32_t ShmLink::events(bool /*blocked*/) const noexcept { return EPOLLIN; }

void ShmLink::on_ready(uint32_t /*epoll_events*/) noexcept { drain_socket(1); }

// The descriptor stays ready while messages are left, so a wake-up need cost only one call.
void ShmLink::drain_socket(int most_messages) noexcept {
    for (int count = 0; count < most_messages; ++count) {
        const Received received = receive_message(socket_.get());
        hung_up_ |= received.outcome == Received::Outcome::end;
        if (received.outcome != Received::Outcome::message) return;
        const auto notice = received.as<RegionNotice>();
        if (notice && notice->type == Message::region)
            placer_.map(*notice, received.files[0].get());
    }
}

bool ShmLink::arm(bool blocked) noexcept {
    own_.attention = attention::wake_for_input | (blocked ? attention::wake_for_room : 0);
    full_fence();
    return reader_.peek() == nullptr && !(blocked && writer_.has_room(room_wanted_));
}

void ShmLink::disarm() noexcept {
    own_.attention.store(attention::polling, std::memory_order_relaxed);
}

// ---- Direct placement

Link::Placed ShmLink::place(const Frame& request, Spans local, uint32_t& offset) noexcept {
    room_wanted_ = 0;
    if (placer_.awaits_file(request)) [[unlikely]] {
        constexpr int most_messages = 1024;
        drain_socket(most_messages);
        // That may have swallowed a wake-up. So we ask for another, and send this request by the
        // ring, whose acknowledgement brings it.
        if ((own_.attention & attention::polling) == 0) arm(false);
        return Placed::no;
    }
    return placer_.place(request, local, offset, *peer_);
}

void ShmLink::grant(const Grant& grant) noexcept { granter_.grant(grant, socket_.get()); }

bool ShmLink::revoke(uint32_t key) noexcept {
    if (!peer_) return true;
    // A flush or an unbind may follow, and those cannot be refused.
    for (Backoff backoff; splitter_.peer_may_be_copying() && !granter_.try_end_access(*peer_);) {
        backoff.pause();
    }
    splitter_.note_peer_has_let_go();
    return granter_.revoke(key, *peer_);
}

}  // namespace dapple::soft::shm
