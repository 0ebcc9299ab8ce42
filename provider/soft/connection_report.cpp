// What a software connection tells people: what it is waiting for, and what broke it.
#include <cinttypes>

#include "provider/core/spi/report.hpp"
#include "provider/soft/connection.hpp"

namespace dapple::soft {
namespace {

// A peer tells of its receives only when it has something else to send, or is asked. One that is
// stopped therefore looks like one that has none, unless the link can see its process.
WaitCause cause_of(const Requester::Oldest& request, const Link::PeerReport& peer, bool blocked) {
    using Delivery = Link::PeerReport::Delivery;
    if (peer.stopped.value_or(false)) return WaitCause::peer_stopped;
    if (peer.delivery == Delivery::socket_full) return WaitCause::socket_full;
    if (!request.sent && blocked) return WaitCause::link_full;
    if (peer.delivery == Delivery::in_transit) return WaitCause::network;
    if (request.lacks_credit) {
        return peer.stopped ? WaitCause::peer_receive : WaitCause::peer_receive_or_stopped;
    }
    return request.sent ? WaitCause::peer_silent : WaitCause::transport;
}

}  // namespace

void Connection::describe(ChannelReport& out) {
    if (phase_ != Phase::open) return;
    if (!endpoint().lock.try_lock_for(report_lock_wait)) {
        out.request_wait = WaitCause::lock_held;
        return;
    }
    const std::lock_guard guard(endpoint().lock, std::adopt_lock);
    if (phase_ != Phase::open) return;

    const Link::PeerReport peer = link_->describe_peer();
    out.peer_process = peer.process;
    link_->describe_rails(out.rails);
    out.progress = request_progress();
    if (const std::optional<Requester::Oldest> oldest = qp_.requester.oldest()) {
        out.oldest.emplace(oldest->cookie).target = Requester::target_of(oldest->cookie);
        out.request_wait = cause_of(*oldest, peer, qp_.is_blocked());
        out.posted_by = driver_.last_post_by();
    }
    Responder& responder = qp_.responder;
    if (responder.receives_held() == 0 &&
        (responder.has_unexpected() || responder.peer_awaits_credit())) {
        out.arrival_wait =
            responder.shares_receives() ? WaitCause::shared_receive : WaitCause::receive;
    }
}

// This may run in a poll, so it does not allocate.
void Connection::log_break(const char* event, const char* cause) const noexcept {
    std::array<char, 128> detail{};
    std::optional<Culprit> culprit = qp_.requester.culprit();
    if (!culprit) culprit = qp_.responder.culprit();
    if (culprit && culprit->memory) {
        std::snprintf(detail.data(), detail.size(),
                      "; the %s has key 0x%" PRIx32 ", address 0x%" PRIx64 ", length %" PRIu64,
                      culprit->name, culprit->memory->key, culprit->memory->address,
                      culprit->length);
    } else if (culprit) {
        std::snprintf(detail.data(), detail.size(), "; the %s has length %" PRIu64, culprit->name,
                      culprit->length);
    }
    log::warning("%s %s, port %u: %s%s", event, remote_.numeric().data(), remote_.port(), cause,
                 detail.data());
}

}  // namespace dapple::soft
