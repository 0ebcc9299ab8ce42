#include "provider/soft/udp/queues.hpp"

#include "provider/core/sys/control_wait.hpp"

#include <cerrno>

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
    SglBuffer payload;
    if (!keys_.resolve(segments, zone_, any_access, *this, payload)) {
        owner_.requests.fail(cookie, DAT_DTO_ERR_LOCAL_PROTECTION, nullptr);
        return DAT_SUCCESS;
    }
    std::array<iovec, 1 + max_segments> pieces;
    std::ranges::copy(Sgl(payload).spans, &pieces[1]);
    Packet::Header header;
    pieces[0] = piece_of(
        Packet{Packet::Kind::datagram, peer.incarnation, destination.mailbox}.encode(header));
    // A datagram that the kernel has no room or no route for is dropped, as the network might drop
    // it.
    if (!peer.socket->send(peer.address, std::span(pieces).first(1 + payload.count))) {
        if (errno == EFAULT) {
            owner_.requests.fail(cookie, DAT_DTO_ERR_LOCAL_PROTECTION, nullptr);
            return DAT_SUCCESS;
        }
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
    static constexpr std::array<std::byte, routing_header_size> no_routing_header{};
    SglBuffer room;
    const bool placed = keys_.resolve(receive.kept(), zone_, local_write_access, *this, room) &&
                        scatter(room, 0, no_routing_header, false) &&
                        scatter(room, routing_header_size, payload, true);
    return placed ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_PROTECTION;
}

void Queues::abort(CloseReason reason) noexcept {
    if (std::exchange(aborted_, true)) return;
    all_.erase(mailbox_.number);
    const std::lock_guard guard(owner_.lock);
    while (!receives_.empty()) owner_.receives.fail(receives_.pop(), DAT_DTO_ERR_FLUSHED, nullptr);
    owner_.closed(reason, {});
}

bool Queues::release_key(uint32_t /*key*/) noexcept {
    if (!owner_.lock.try_lock_for(brief_wait)) return false;
    owner_.lock.unlock();
    return true;
}

}  // namespace dapple::soft::udp
