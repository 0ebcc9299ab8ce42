#include "provider/soft/flow/flow_link.hpp"

#include "provider/soft/flow/records.hpp"

namespace dapple::soft::flow {

FlowLink::FlowLink(Stack& stack, LinkOwner& owner, const SocketSpec& spec,
                   const NudgeSockets::Registration& nudges, NudgeAddress peer_nudges)
    : stack_(stack),
      owner_(owner),
      socket_(stack.create_socket(spec, owner.task())),
      nudges_(nudges),
      peer_nudges_(peer_nudges),
      remote_(spec.peer) {}

FlowLink::~FlowLink() {
    close({});
    stack_.release(socket_);
}

void FlowLink::open() noexcept {
    const TimePoint now = Clock::now();
    FlowSocket::Turn(socket_, now)->open(now);
}

void FlowLink::establish(const Address& local, Bytes private_data) noexcept {
    const LinkTraits traits{
        .uses_system_calls = true,
        .peer_nudges = true,
        .has_descriptor = false,
        .identity = static_cast<uint32_t>(static_cast<uint64_t>(socket_.id) >> 1)};
    owner_.on_established(*this, {.local = local, .remote = remote_, .link = "flow"}, traits,
                          private_data);
}

void FlowLink::close(const Termination& termination) noexcept {
    if (std::exchange(is_closed_, true)) return;
    socket_.close(written_, to_last_word(termination));
    set_polled(false);
}

// ---- Output

// A block that is full is sent while the next is being written.
bool FlowLink::make_room() noexcept {
    needs_flush_ = true;
    while (room().size() < least_record_room) {
        put_padding(room());
        block_ = socket_.extend(block_.size());
        written_ = 0;
        if (block_.empty()) return false;
    }
    return true;
}

Link::Pushed FlowLink::push(const Frame& message, const Sgl& payload, uint32_t& offset,
                            Ack ack) noexcept {
    constexpr uint32_t max_bytes = 256 * 1024;
    const uint32_t length = message.has_payload() ? message.length : 0;
    const size_t header = header_size(message.type);
    for (const uint32_t start = offset; offset - start < max_bytes && make_room();) {
        const uint32_t left = length - offset;
        uint32_t size = std::min<size_t>({left, max_record_payload, room().size() - header});
        if (size != left) size = std::min(size, left - tail_size);

        Frame fragment = message;
        if (message.has_payload()) fragment.length = size;
        fragment.address += offset;
        fragment.remaining = left - size;
        std::byte* const data = put_frame(room().data(), fragment, ack);
        if (size != 0 && !gather(data, payload, offset, size)) return Pushed::bad_memory;
        written_ += header + size;
        offset += size;
        if (offset == length) return Pushed::wholly;
    }
    return Pushed::partly;
}

bool FlowLink::push_status(Ack ack, ControlState control) noexcept {
    if (!make_room()) return false;
    written_ = put_status(room().data(), ack, control) - block_.data();
    return true;
}

bool FlowLink::flush() noexcept {
    if (!std::exchange(needs_flush_, false)) return true;
    block_ = {};
    socket_.flush(std::exchange(written_, 0));
    return true;
}

// ---- Input

bool FlowLink::poll() noexcept {
    return rails_were_read_ =
               socket_.has_input() || has_leftover_ || socket_.expects_input() != peer_is_blocked_;
}

Link::Input FlowLink::receive(FrameSink& sink) noexcept {
    constexpr uint64_t max_bytes = 256 * 1024;
    if (!rails_were_read_) stack_.read_rails();
    rails_were_read_ = false;

    const uint64_t start = input_offset_;
    FlowSocket::Input input = socket_.read(0);
    bool stopped_short = false;
    while (!input.bytes.empty() && !stopped_short) {
        size_t consumed = 0;
        const Delivered delivered = deliver(input.bytes, consumed, sink);
        if (delivered == Delivered::link_closed) return Input::some;
        if (consumed == 0 && delivered == Delivered::all) break;
        input_offset_ += consumed;
        input = socket_.read(consumed);
        stopped_short = !input.bytes.empty() &&
                        (delivered == Delivered::some || input_offset_ - start >= max_bytes);
    }
    has_leftover_ = stopped_short;
    owner_.endpoint().counters.add(TrafficCounter::retransmissions,
                                   input.resends - std::exchange(resends_counted_, input.resends));
    // The news that the peer is blocked counts as input, so that the driver starts to watch it.
    const bool was_blocked = peer_is_blocked_;
    peer_is_blocked_ = socket_.expects_input();
    if (stopped_short) return Input::more;
    if (input.end) report_end(*input.end, sink);
    const bool has_news = input.end || input_offset_ != start || peer_is_blocked_ != was_blocked;
    return has_news ? Input::some : Input::none;
}

// Passes up the whole records in `bytes`, for as long as the sink wants them.
FlowLink::Delivered FlowLink::deliver(Bytes bytes, size_t& consumed, FrameSink& sink) noexcept {
    const size_t rest_of_block =
        StreamBuffer::block_size - input_offset_ % StreamBuffer::block_size;
    while (consumed != bytes.size()) {
        if (!sink.wants_input()) return Delivered::some;
        const Record record = Record::parse(bytes.subspan(consumed), rest_of_block - consumed);
        bool is_open = true;
        switch (record.kind) {
            case Record::Kind::incomplete: return Delivered::all;
            case Record::Kind::malformed: owner_.on_malformed(); return Delivered::link_closed;
            case Record::Kind::padding: break;
            case Record::Kind::status:
                is_open = sink.on_ack(record.ack) && sink.on_control(record.control);
                break;
            case Record::Kind::frame:
                is_open = sink.on_ack(record.ack) && sink.on_frame(record.frame, 0, record.payload);
                break;
        }
        if (!is_open) return Delivered::link_closed;
        consumed += record.size;
    }
    return Delivered::all;
}

void FlowLink::report_end(Flow::State end, FrameSink& sink) noexcept {
    if (end == Flow::State::timed_out) {
        log::warning("lost the connection with %s: no rail has heard from it for %s",
                     remote_.numeric().data(), settings::peer_timeout_ms.name);
        return owner_.on_ended(CloseReason::broken, {});
    }
    if (end == Flow::State::closed_by_peer) {
        const Termination termination = from_last_word(socket_.peers_last_word());
        if (!sink.on_ack(termination.ack)) return;
        if (termination.fault != Fault::none) return owner_.on_terminated(termination.fault);
    }
    owner_.on_ended(CloseReason::disconnected, {});
}

// ---- Waking and escalation

void FlowLink::set_polled(bool polled) noexcept {
    if (std::exchange(is_polled_, polled) == polled) return;
    if (polled) {
        stack_.add_polled_link();
    } else {
        stack_.remove_polled_link();
    }
}

bool FlowLink::watch(const Interest& interest) noexcept {
    if (is_closed_) return true;
    const bool by_thread = interest.watcher == Interest::Watcher::thread;
    const bool wants_input = by_thread && interest.input;
    set_polled(!by_thread);
    return socket_.watch(wants_input, by_thread && interest.room) &&
           !(wants_input && has_leftover_);
}

// The margin is about what a nudge takes to have its effect.
Clock::duration FlowLink::reaction_time() const noexcept {
    return socket_.round_trip() + std::chrono::microseconds(25);
}

void FlowLink::nudge() noexcept {
    nudges_.send(remote_, peer_nudges_);
    owner_.endpoint().counters.add(TrafficCounter::nudges_sent);
}

Link::PeerReport FlowLink::describe_peer() const {
    PeerReport peer;
    if (socket_.is_draining()) peer.delivery = PeerReport::Delivery::in_transit;
    return peer;
}

}  // namespace dapple::soft::flow
