// The UD service that connects the state machines of matching.hpp to an IA's service points,
// endpoints, transport and clock.
#include "extensions/ud/matching.hpp"
#include "extensions/ud/service.hpp"
#include "provider/core/calls/entry.hpp"
#include "provider/core/service_point.hpp"

namespace dapple::ib::ud {
namespace {

// The private data is argument `position + 1`, and its size the one before.
void check_size(Bytes private_data, size_t limit, int position) {
    if (private_data.size() > limit) {
        fail(bad_argument(position), "%zu bytes of private data; a datagram endpoint may send %zu",
             private_data.size(), limit);
    }
}

// An IA's address has no port.
ResolvedPeer peer_at(const ReturnRoute& route, Mailbox mailbox, const DatagramChannel& channel) {
    return {route.remote().with_port(0), mailbox.number,
            route.destination(channel.endpoint().pz()->zone(), mailbox)};
}

class Connect final : public OutcomeHandler {
public:
    Connect(DatagramChannel& channel, const ConnectSpec& to)
        : outcome_(channel, to.remote.with_port(0), to.qualifier) {}

    bool is_from(const DatagramChannel& channel) const noexcept {
        return &channel == &outcome_.channel();
    }

    void answered(const Message& answer, const ReturnRoute& back) noexcept override {
        if (answer.kind == Message::Kind::refuse) return failed(CloseReason::refused);
        if (answer.kind != Message::Kind::accept) return outcome_.rejected(answer.private_data);
        const DAT_RETURN code = guarded("resolving an address", [&] {
            outcome_.established(peer_at(back, answer.mailbox, outcome_.channel()),
                                 answer.private_data);
        });
        if (code != DAT_SUCCESS) failed(CloseReason::broken);
    }

    void failed(CloseReason reason) noexcept override { outcome_.failed(reason); }

private:
    Outcome outcome_;
};

// A peer's request, until the consumer accepts or rejects it.
class AddressRequest final : public ConnectRequest {
public:
    AddressRequest(PassiveSide& passive, const Message& request, const Address& remote,
                   size_t max_data)
        : passive_(passive),
          id_(request.id),
          mailbox_(request.mailbox),
          remote_(remote),
          max_data_(max_data),
          private_data_(request.private_data.begin(), request.private_data.end()) {}
    ~AddressRequest() override {
        if (must_answer_) passive_.answer({Message::Kind::refuse, id_});
    }

    // Called once the request is known not to be a duplicate.
    void require_answer() noexcept { must_answer_ = true; }

    DAT_SERVICE_TYPE service_type() const noexcept override { return datagram_service; }
    const Address& remote() const noexcept override { return remote_; }
    Bytes private_data() const noexcept override { return private_data_; }

    // The core gives a request of this type to the Service instead.
    std::unique_ptr<Channel> accept(const ChannelSpec&, Bytes) override { fail(bad_argument(2)); }

    void reject(Bytes private_data) override {
        check_size(private_data, max_data_, 2);
        decide(Message::Kind::reject, {}, private_data);
    }

    void accept_on(DatagramChannel& channel, DAT_EVENT& event) const {
        if (const ReturnRoute* const back = passive_.route_of(id_)) {
            return channel.describe_established(event, DAT_IB_UD_PASSIVE_REMOTE_AH,
                                                peer_at(*back, mailbox_, channel), private_data_);
        }
        channel.count(TrafficCounter::connections_broken);
        channel.describe_error(event, remote_.with_port(0));
    }

    void decide(Message::Kind kind, Mailbox mailbox, Bytes private_data) noexcept {
        must_answer_ = false;
        passive_.answer({kind, id_, 0, mailbox, private_data});
    }

private:
    PassiveSide& passive_;
    const RequestId id_;
    const Mailbox mailbox_;
    const Address remote_;
    const size_t max_data_;
    const std::vector<std::byte> private_data_;
    bool must_answer_ = false;
};

class MatchingService final : public DatagramService, DatagramOwner {
public:
    MatchingService(Ia& ia, DatagramPort& port, const Policy& policy)
        : DatagramService(port.traits().mtu),
          ia_(ia),
          port_(port),
          max_data_(port.traits().message_size - Message::header_size),
          active_(policy, random_value<uint64_t>(), ia.traffic),
          passive_(policy, ia.traffic, ia.counters),
          timer_(ia.reactor, [this] { on_timer(); }) {
        port.attach(*this);
    }

    void connect(Endpoint& endpoint, const ConnectSpec& to, DAT_TIMEOUT timeout) override {
        check_size(to.private_data, max_data_, 5);
        with_channel(endpoint, [&](DatagramChannel& channel) {
            const Time now = Clock::now();
            active_.submit(
                {
                    .handler = std::make_unique<Connect>(channel, to),
                    .route = port_.dial(to, active_.next_sequence()),
                    .peer = std::hash<std::string>()(to.remote.host()) + to.qualifier,
                    .mailbox = channel.mailbox(),
                    .private_data = {to.private_data.begin(), to.private_data.end()},
                    .deadline = timeout != DAT_TIMEOUT_INFINITE
                                    ? now + std::chrono::microseconds(timeout)
                                    : never,
                },
                now);
            channel.count(TrafficCounter::address_requests);
        });
        set_timer();
    }

    // No later message from the active side could change the outcome, so the event is posted at
    // once.
    void accept(Endpoint& endpoint, ConnectRequest& pending, Bytes private_data) override {
        check_size(private_data, max_data_, 3);
        auto& request = static_cast<AddressRequest&>(pending);
        auto control_event = std::make_unique<ControlEvent>();
        with_channel(endpoint, [&](DatagramChannel& channel) {
            request.accept_on(channel, control_event->event);
        });
        // The answer goes out only now that the receives are posted, since a datagram may follow it
        // at once.
        request.decide(Message::Kind::accept, DatagramChannel::of(endpoint)->mailbox(),
                       private_data);
        endpoint.config().connect_evd->post(std::move(control_event));
    }

private:
    std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) override {
        return port_.create_queues(spec);
    }

    void withdraw(const DatagramChannel& channel) noexcept override {
        const auto is_from_channel = [&channel](const OutcomeHandler& handler) {
            return static_cast<const Connect&>(handler).is_from(channel);
        };
        active_.withdraw_if(is_from_channel, Clock::now());
        set_timer();
    }

    void on_message(Bytes bytes, DAT_CONN_QUAL qualifier,
                    std::unique_ptr<ReturnRoute> back) override {
        const std::optional<Message> message = Message::decode(bytes);
        if (!message) return ia_.traffic.add(TrafficCounter::malformed_frames);
        switch (message->kind) {
            case Message::Kind::request: on_request(*message, qualifier, std::move(back)); break;
            case Message::Kind::release: passive_.on_release(*message, Clock::now()); break;
            default: active_.on_answer(*message, *back, Clock::now()); break;
        }
        set_timer();
    }

    void on_request(const Message& message, DAT_CONN_QUAL qualifier,
                    std::unique_ptr<ReturnRoute> back) {
        // This is allocated first. Once passive_ has recorded the request, retransmissions count as
        // duplicates, so a later failure would lose it.
        auto request =
            std::make_unique<AddressRequest>(passive_, message, back->remote(), max_data_);
        if (!passive_.on_request(message, std::move(back), Clock::now())) return;
        request->require_answer();
        if (ServicePoint* const point = ServicePoint::find(ia_, qualifier)) {
            point->on_request(std::move(request));
        }
    }

    void on_ready(uint64_t token) noexcept override {
        active_.on_ready(token, Clock::now());
        set_timer();
    }
    void on_failed(uint64_t token, CloseReason reason) noexcept override {
        active_.on_failed(token, reason, Clock::now());
        set_timer();
    }
    bool repeat_answers() noexcept override { return passive_.repeat_answers(); }

    void on_timer() noexcept {
        const Time now = Clock::now();
        active_.advance(now);
        passive_.advance(now);
        set_timer();
    }
    void set_timer() noexcept {
        const Time due = std::min(active_.next_due(), passive_.next_due());
        if (due == never) return timer_.cancel();
        timer_.start(due - Clock::now());
    }

    Ia& ia_;
    DatagramPort& port_;
    const size_t max_data_;
    ActiveSide active_;
    PassiveSide passive_;
    Timer timer_;
};

}  // namespace

std::unique_ptr<Service> open_matching_service(Ia& ia, DatagramPort& port) {
    return std::make_unique<MatchingService>(ia, port,
                                             Policy(port.traits(), ia.settings().peer_timeout));
}

}  // namespace dapple::ib::ud
