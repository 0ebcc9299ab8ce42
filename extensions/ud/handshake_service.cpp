// The UD service for a transport that resolves addresses with a handshake of its own. It adds the
// deadlines and the events.
#include <list>

#include "extensions/ud/service.hpp"

namespace dapple::ib::ud {
namespace {

// One connect or accept. It removes itself from its list when it has an outcome.
class Attempt final : public ResolutionOwner, NonCopyable {
public:
    using List = std::list<Attempt>;

    // `create` makes the Resolution. It comes last, because an accept cannot be undone.
    template <typename Create>
    Attempt(List& list, DatagramChannel& channel, const Address& remote,
            std::optional<DAT_CONN_QUAL> qualifier, Create&& create)
        : list_(list),
          outcome_(channel, remote, qualifier),
          deadline_(channel.endpoint().ia().reactor,
                    [this] { failed(CloseReason::timed_out, {}); }),
          resolution_(create({*this, channel.endpoint().pz()->zone(), channel.mailbox()})) {}

    bool is_from(const DatagramChannel& channel) const noexcept {
        return &channel == &outcome_.channel();
    }

    void start(List::iterator position, std::optional<Clock::duration> timeout) noexcept {
        position_ = position;
        if (timeout) deadline_.start(*timeout);
        resolution_->start();
    }

    void resolved(ResolvedPeer peer, Bytes private_data) noexcept override {
        outcome_.established(std::move(peer), private_data);
        list_.erase(position_);
    }

    void failed(CloseReason reason, Bytes reject_data) noexcept override {
        if (reason == CloseReason::peer_rejected) {
            outcome_.rejected(reject_data);
        } else {
            outcome_.failed(reason);
        }
        list_.erase(position_);
    }

private:
    List& list_;
    List::iterator position_;
    Outcome outcome_;
    Timer deadline_;
    const std::unique_ptr<Resolution> resolution_;
};

class HandshakeService final : public DatagramService {
public:
    HandshakeService(Ia& ia, DatagramResolver& resolver) noexcept
        : DatagramService(resolver.mtu()), ia_(ia), resolver_(resolver) {}

    void connect(Endpoint& endpoint, const ConnectSpec& to, DAT_TIMEOUT timeout) override {
        std::optional<Clock::duration> limit;
        if (timeout != DAT_TIMEOUT_INFINITE) limit = std::chrono::microseconds(timeout);
        begin(endpoint, to.remote, to.qualifier, limit,
              [&](const ResolutionSpec& spec) { return resolver_.connect(spec, to); });
        endpoint.counters.add(TrafficCounter::address_requests);
    }

    void accept(Endpoint& endpoint, ConnectRequest& request, Bytes private_data) override {
        begin(endpoint, request.remote(), std::nullopt, ia_.settings().peer_timeout,
              [&](const ResolutionSpec& spec) {
                  return resolver_.accept(spec, request, private_data);
              });
    }

private:
    // Nothing is sent until the receives are posted, since a datagram may follow a reply at once.
    template <typename Create>
    void begin(Endpoint& endpoint, const Address& remote, std::optional<DAT_CONN_QUAL> qualifier,
               std::optional<Clock::duration> timeout, Create&& create) {
        with_channel(endpoint, [&](DatagramChannel& channel) {
            attempts_.emplace_front(attempts_, channel, remote, qualifier, create);
        });
        // If the receives could not be posted, the channel has closed and withdrawn the attempt.
        if (!attempts_.empty() && attempts_.front().is_from(*DatagramChannel::of(endpoint))) {
            attempts_.front().start(attempts_.begin(), timeout);
        }
    }

    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) override {
        return resolver_.create_queues(spec);
    }
    void withdraw(const DatagramChannel& channel) noexcept override {
        attempts_.remove_if([&](const Attempt& attempt) { return attempt.is_from(channel); });
    }

    Ia& ia_;
    DatagramResolver& resolver_;
    Attempt::List attempts_;
};

}  // namespace

std::unique_ptr<Service> open_handshake_service(Ia& ia, DatagramResolver& resolver) {
    return std::make_unique<HandshakeService>(ia, resolver);
}

}  // namespace dapple::ib::ud
