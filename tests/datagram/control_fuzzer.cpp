// Feeds connection matching with packets, between its own connects, decisions and timers. Whatever
// they are, each connect has one outcome, all that it sends is well formed, and no record leaks.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include "extensions/ud/matching.hpp"
#include "provider/soft/udp/packet.hpp"

namespace {

using namespace dapple;
using namespace dapple::ib::ud;
using namespace std::chrono_literals;

void insist(bool condition) {
    if (!condition) std::abort();
}

struct CheckedRoute final : ReturnRoute {
    const Address& remote() const noexcept override { return address; }
    void send(Bytes message) noexcept override { insist(Message::decode(message).has_value()); }
    std::unique_ptr<Destination> destination(Zone&, Mailbox) const override { return nullptr; }

    Address address;
};

struct CheckedHandler final : OutcomeHandler {
    ~CheckedHandler() override { insist(outcomes == 1); }
    void answered(const Message&, const ReturnRoute&) noexcept override { ++outcomes; }
    void failed(CloseReason) noexcept override { ++outcomes; }

    int outcomes = 0;
};

class Subject {
public:
    explicit Subject(const Policy& policy)
        : active_(policy, 0, traffic_), passive_(policy, traffic_, counters_) {}

    void step(FuzzedDataProvider& input) {
        const auto small = [&] { return input.ConsumeIntegralInRange<uint8_t>(0, 63); };
        switch (input.ConsumeIntegralInRange(0, 6)) {
            case 0:
                return take_packet(input.ConsumeBytes<std::byte>(input.ConsumeIntegral<uint8_t>()));
            case 1: {
                // Small numbers name requests that exist far more often than random ones do.
                Message::Buffer buffer;
                const auto kind = static_cast<Message::Kind>(small() % 8);
                return take_message(Message{kind, {small() % 3U, small()}, small()}.encode(buffer));
            }
            case 2:
                return active_.submit({std::make_unique<CheckedHandler>(),
                                       std::make_unique<CheckedRoute>(),
                                       small() % 2U,
                                       {},
                                       {},
                                       now_ + small() * 1s},
                                      now_);
            case 3: return passive_.answer({Message::Kind::accept, {small() % 3U, small()}});
            case 4: return active_.on_failed(small(), CloseReason::refused, now_);
            case 5: passive_.repeat_answers(); return;
            default: return advance(now_ + small() * 100ms);
        }
    }

    void finish() {
        for (Time due; (due = std::min(active_.next_due(), passive_.next_due())) != never;) {
            advance(std::max(due, now_));
        }
        insist(active_.idle());
        insist(counters_[AdapterCounter::records_made] == counters_[AdapterCounter::records_freed]);
    }

private:
    void take_packet(Bytes bytes) {
        soft::udp::PortMapping::decode(bytes);
        const auto packet = soft::udp::Packet::decode(bytes);
        if (!packet) return take_message(bytes);  // as rdma_cm brings it
        soft::udp::Packet::Header buffer;
        const Bytes header = packet->encode(buffer);
        insist(std::ranges::equal(header, bytes.first(bytes.size() - packet->payload.size())));
        take_message(packet->payload);
    }

    void take_message(Bytes bytes) {
        const std::optional<Message> message = Message::decode(bytes);
        if (!message) return;
        Message::Buffer buffer;
        const Bytes again = message->encode(buffer);
        insist(std::ranges::equal(again, bytes.first(again.size())));
        auto back = std::make_unique<CheckedRoute>();
        if (message->kind == Message::Kind::release) return passive_.on_release(*message, now_);
        if (message->kind != Message::Kind::request)
            return active_.on_answer(*message, *back, now_);
        passive_.on_request(*message, std::move(back), now_);
        insist(!passive_.on_request(*message, std::make_unique<CheckedRoute>(), now_));
    }

    void advance(Time to) {
        now_ = to;
        active_.advance(now_);
        passive_.advance(now_);
    }

    Counters<TrafficCounter> traffic_;
    Counters<AdapterCounter> counters_;
    ActiveSide active_;
    PassiveSide passive_;
    Time now_ = Time() + 1h;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    Subject subject(Policy({0, 0, 20ms, input.ConsumeBool() ? 5s : 0s}, 1s));
    while (input.remaining_bytes() != 0) subject.step(input);
    subject.finish();
    return 0;
}
