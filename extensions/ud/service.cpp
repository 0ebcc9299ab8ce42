// The UD service, which connects the state machines of matching.hpp to an IA's service points,
// endpoints, transport and clock.
#include <cinttypes>

#include "extensions/ud/calls.hpp"
#include "extensions/ud/channel.hpp"
#include "extensions/ud/matching.hpp"
#include "provider/core/calls/entry.hpp"
#include "provider/core/service_point.hpp"

namespace dapple::ib::ud {
namespace {

constexpr auto datagram_service = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);

// The private data is argument `position + 1`, and its size the one before.
void check_size(Bytes private_data, size_t limit, int position) {
    if (private_data.size() > limit) {
        fail(bad_argument(position), "%zu bytes of private data; a datagram endpoint may send %zu",
             private_data.size(), limit);
    }
}

// Holds the event of a connect from its start, so that its outcome cannot be lost.
class Connect final : public OutcomeHandler {
public:
    Connect(DatagramChannel& channel, const ConnectSpec& to)
        : channel_(channel), remote_(to.remote), qualifier_(to.qualifier) {}

    bool is_from(const DatagramChannel& channel) const noexcept { return &channel == &channel_; }

    void answered(const Message& answer, const ReturnRoute& back) noexcept override {
        if (answer.kind == Message::Kind::refuse) return failed(CloseReason::refused);
        const DAT_RETURN outcome = guarded("resolving an address", [&] {
            if (answer.kind == Message::Kind::accept) {
                channel_.describe_established(event_->event, DAT_IB_UD_REMOTE_AH, back,
                                              answer.mailbox, answer.private_data);
            } else {
                channel_.describe_rejected(event_->event, remote_, answer.private_data);
                channel_.count(TrafficCounter::rejects_received);
            }
        });
        if (outcome != DAT_SUCCESS) return failed(CloseReason::broken);
        post_event();
    }

    // The same event reports every kind of failure, so the cause goes to the log.
    void failed(CloseReason reason) noexcept override {
        switch (reason) {
            case CloseReason::refused:
                record(TrafficCounter::connects_refused, log::Topic::connection,
                       "nobody listens there, or the listener is full");
                break;
            case CloseReason::timed_out:
                record(TrafficCounter::connects_timed_out, log::Topic::warning, "timed out");
                break;
            default:
                record(
                    TrafficCounter::connections_broken, log::Topic::warning,
                    reason == CloseReason::unreachable ? "unreachable" : "a failure on this side");
        }
        channel_.describe_error(event_->event, remote_);
        post_event();
    }

private:
    void record(TrafficCounter counter, log::Topic topic, const char* cause) noexcept {
        channel_.count(counter);
        log::trace(topic, "%s: no datagram address from %s, qualifier %" PRIu64 ": %s",
                   channel_.endpoint().ia().name().c_str(), remote_.numeric().data(), qualifier_,
                   cause);
    }
    void post_event() noexcept {
        channel_.endpoint().config().connect_evd->post(std::move(event_));
    }

    DatagramChannel& channel_;
    const Address remote_;
    const DAT_CONN_QUAL qualifier_;
    std::unique_ptr<ControlEvent> event_ = std::make_unique<ControlEvent>();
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
            return channel.describe_established(event, DAT_IB_UD_PASSIVE_REMOTE_AH, *back, mailbox_,
                                                private_data_);
        }
        channel.count(TrafficCounter::connections_broken);
        channel.describe_error(event, remote_);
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

class Resolver final : public Service, DatagramOwner {
public:
    Resolver(Ia& ia, DatagramPort& port, const Policy& policy)
        : ia_(ia),
          port_(port),
          max_data_(port.traits().message_size - Message::header_size),
          active_(policy, random_value<uint64_t>(), ia.traffic),
          passive_(policy, ia.traffic, ia.counters),
          timer_(ia.reactor, [this] { on_timer(); }) {
        port.attach(*this);
    }

    DAT_SERVICE_TYPE type() const noexcept override { return datagram_service; }
    DAT_EVENT_NUMBER request_event() const noexcept override {
        return static_cast<DAT_EVENT_NUMBER>(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    }
    void describe_request(DAT_EVENT& event) const noexcept override {
        set_extension_data(event, DAT_IB_UD_CONNECTION_REQUEST_EVENT,
                           extension_data(DAT_IB_UD_CONNECT_REQUEST));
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
    // An endpoint keeps a new channel only if `body` succeeds.
    template <typename Body>
    void with_channel(Endpoint& endpoint, Body&& body) {
        if (DatagramChannel* const channel = DatagramChannel::of(endpoint)) return body(*channel);
        auto channel = std::make_unique<DatagramChannel>(
            endpoint, port_, [this](const DatagramChannel& aborted) { withdraw(aborted); });
        body(*channel);
        endpoint.open(std::move(channel));
    }

    void withdraw(const DatagramChannel& channel) noexcept {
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
            ia_.counters.add(AdapterCounter::address_requests_received);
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

std::unique_ptr<Service> open_service(Ia& ia) {
    DatagramPort* const port = ia.transport().datagrams();
    if (port == nullptr) return nullptr;
    return std::make_unique<Resolver>(ia, *port,
                                      Policy(port->traits(), ia.settings().peer_timeout));
}

}  // namespace dapple::ib::ud
