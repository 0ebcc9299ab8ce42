#include "provider/soft/udp/queues.hpp"

#include "provider/soft/memory/copy.hpp"

namespace dapple::soft::udp {

Queues::Queues(const ChannelSpec& spec, KeyTable& keys, ByNumber& all, Mailbox mailbox)
    : owner_(spec.owner), zone_(spec.zone), keys_(keys), all_(all), mailbox_(mailbox) {
    keys_.add_user(*this);
    try {
        all_.emplace(mailbox.number, this);
    } catch (...) {
        keys_.remove_user(*this);
        throw;
    }
}

Queues::~Queues() {
    if (!aborted_) all_.erase(mailbox_.number);
    keys_.remove_user(*this);
}

DAT_RETURN Queues::post_receive(Cookie& cookie, Segments segments) noexcept {
    cookie.keep(segments);
    receives_.push(cookie);
    return DAT_SUCCESS;
}

DAT_RETURN Queues::post_send(Cookie& cookie, Segments segments, const Destination& to) noexcept {
    const auto& destination = static_cast<const UdpDestination&>(to);
    const Peer& peer = destination.peer;
    std::array<iovec, 1 + max_segments> pieces;
    const int count = keys_.resolve(segments, zone_, any_access, *this, &pieces[1]);
    if (count < 0) {
        owner_.requests.fail(cookie, DAT_DTO_ERR_LOCAL_PROTECTION, nullptr);
        return DAT_SUCCESS;
    }
    Packet::Header header;
    pieces[0] = piece_of(
        Packet{Packet::Kind::datagram, peer.incarnation, destination.mailbox}.encode(header));
    // A datagram that the kernel has no room or no route for is dropped, as the network might drop
    // it.
    if (!peer.socket->send(peer.address, std::span(pieces).first(1 + count))) {
        owner_.counters.add(TrafficCounter::socket_drops);
    }
    owner_.requests.complete(cookie, none_held_);
    return DAT_SUCCESS;
}

void Queues::deliver(Bytes payload) noexcept {
    const std::lock_guard guard(owner_.lock);
    if (receives_.empty()) return owner_.counters.add(TrafficCounter::datagrams_dropped);
    Cookie& receive = receives_.pop();
    const DAT_DTO_COMPLETION_STATUS status = place(receive, payload);
    if (status != DAT_DTO_SUCCESS) return owner_.receives.fail(receive, status, nullptr);
    const ReceiveResult arrival{Opcode::receive_datagram, static_cast<uint32_t>(payload.size())};
    owner_.receives.complete(receive, arrival, none_held_);
}

DAT_DTO_COMPLETION_STATUS Queues::place(const Cookie& receive, Bytes payload) noexcept {
    if (receive.length < routing_header_size + payload.size()) return DAT_DTO_ERR_LOCAL_LENGTH;
    std::array<iovec, max_segments> spans;
    const int count =
        keys_.resolve(receive.kept(), zone_, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, *this, spans.data());
    if (count < 0) return DAT_DTO_ERR_LOCAL_PROTECTION;
    const Spans room = std::span(spans).first(count);
    static constexpr std::array<std::byte, routing_header_size> no_routing_header{};
    scatter(room, 0, no_routing_header, false);
    scatter(room, routing_header_size, payload, true);
    return DAT_DTO_SUCCESS;
}

void Queues::abort(CloseReason reason) noexcept {
    if (std::exchange(aborted_, true)) return;
    all_.erase(mailbox_.number);
    const std::lock_guard guard(owner_.lock);
    while (!receives_.empty()) owner_.receives.fail(receives_.pop(), DAT_DTO_ERR_FLUSHED, nullptr);
    owner_.closed(reason, {});
}

bool Queues::release_key(uint32_t /*key*/) noexcept {
    const std::lock_guard guard(owner_.lock);
    return true;
}

}  // namespace dapple::soft::udp
