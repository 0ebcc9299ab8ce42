#include "extensions/ud/service.hpp"

#include <cinttypes>

#include "extensions/ud/calls.hpp"

namespace dapple::ib::ud {

void Outcome::established(ResolvedPeer peer, Bytes private_data) noexcept {
    const DAT_IB_EXT_TYPE side = qualifier_ ? DAT_IB_UD_REMOTE_AH : DAT_IB_UD_PASSIVE_REMOTE_AH;
    const DAT_RETURN code = guarded("resolving an address", [&] {
        channel_.describe_established(event_->event, side, std::move(peer), private_data);
    });
    if (code != DAT_SUCCESS) return failed(CloseReason::broken);
    post_event();
}

void Outcome::rejected(Bytes private_data) noexcept {
    const DAT_RETURN code = guarded("resolving an address", [&] {
        channel_.describe_rejected(event_->event, remote_, private_data);
    });
    if (code != DAT_SUCCESS) return failed(CloseReason::broken);
    channel_.count(TrafficCounter::rejects_received);
    post_event();
}

// The same event reports every kind of failure, so the cause goes to the log.
void Outcome::failed(CloseReason reason) noexcept {
    const auto record = [this](TrafficCounter counter, log::Topic topic, const char* cause) {
        channel_.count(counter);
        log::trace(topic, "%s: no datagram address from %s, qualifier %" PRIu64 ": %s",
                   channel_.endpoint().ia().name().c_str(), remote_.numeric().data(),
                   qualifier_.value_or(0), cause);
    };
    using enum TrafficCounter;
    switch (reason) {
        case CloseReason::refused:
            record(connects_refused, log::Topic::connection,
                   "nobody listens there, or the listener is full");
            break;
        case CloseReason::accept_failed:
            record(connections_broken, log::Topic::connection, "gone before the accept completed");
            break;
        case CloseReason::timed_out:
            record(connects_timed_out, log::Topic::warning, "timed out");
            break;
        case CloseReason::unreachable:
            record(connections_broken, log::Topic::warning, "unreachable");
            break;
        default: record(connections_broken, log::Topic::warning, "a failure on this side");
    }
    channel_.describe_error(event_->event, remote_);
    post_event();
}

void Outcome::post_event() noexcept {
    channel_.endpoint().config().connect_evd->post(std::move(event_));
}

DAT_EVENT_NUMBER DatagramService::request_event() const noexcept {
    return static_cast<DAT_EVENT_NUMBER>(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
}

void DatagramService::describe_request(DAT_EVENT& event) const noexcept {
    set_extension_data(event, DAT_IB_UD_CONNECTION_REQUEST_EVENT,
                       extension_data(DAT_IB_UD_CONNECT_REQUEST));
}

void DatagramService::with_channel(Endpoint& endpoint,
                                   const std::function<void(DatagramChannel&)>& body) {
    if (DatagramChannel* const channel = DatagramChannel::of(endpoint)) return body(*channel);
    auto channel = std::make_unique<DatagramChannel>(
        endpoint, create_queues(endpoint.prepare_attempt()), mtu_,
        [this](const DatagramChannel& aborted) { withdraw(aborted); });
    body(*channel);
    endpoint.open(std::move(channel));
}

std::unique_ptr<Service> open_service(Ia& ia) {
    Transport& transport = ia.transport();
    if (DatagramPort* const port = transport.datagrams()) return open_matching_service(ia, *port);
    DatagramResolver* const resolver = transport.datagram_resolver();
    return resolver != nullptr ? open_handshake_service(ia, *resolver) : nullptr;
}

}  // namespace dapple::ib::ud
