// ucm's state machine on a simulated network and clock.
#pragma once

#include <cstdlib>
#include <deque>
#include <list>
#include <vector>

#include "provider/openib_ucm/sessions.hpp"

namespace dapple::verbs::ucm::simulation {

using namespace std::chrono_literals;

inline constexpr Timing usual_timing{800ms, 800ms, 10, 200ms, 7, 60s, 250ms};
inline constexpr uint16_t listening_port = 7;

// One end of a connection. It confirms any reply, and writes down what it is told as letters:
// E for established, D for disconnected and F for failed.
struct End final : cm::HandshakeOwner {
    void on_reply(const cm::Message&) noexcept override {
        handshake->confirm();
        events += 'E';
    }
    void on_confirmed() noexcept override { events += 'E'; }
    void on_failed(CloseReason why, Bytes) noexcept override {
        events += 'F';
        reason = why;
        handshake.reset();
    }
    void on_disconnected() noexcept override {
        events += 'D';
        handshake->disconnect();
    }

    std::unique_ptr<cm::Handshake> handshake;
    std::string events;
    CloseReason reason = CloseReason::broken;
};

struct Network {
    Time now{};
    std::deque<cm::Message> in_flight;
};

// An IA that listens at `listening_port`. Its LID, QPN and presence are all `number`.
class Host final : Medium {
public:
    Host(Network& network, uint16_t number, const Timing& timing = usual_timing)
        : address{number, number, {}, cm::QpType::ud},
          sessions(*this, {address, number, just_below_wrap<uint32_t>}, timing, counters),
          network_(network),
          listener_(sessions.listen(listening_port, [this](auto handshake, const cm::Message&) {
              requests.emplace_back().handshake = std::move(handshake);
          })) {}

    End& connect(const Host& to, uint16_t port = listening_port) {
        End& end = connects.emplace_back();
        end.handshake = sessions.dial(to.address, port);
        end.handshake->request(end, endpoint());
        return end;
    }
    bool accept(End& end) const { return end.handshake->accept(end, endpoint()); }

    const cm::QpAddress address;
    Counters<TrafficCounter> counters;
    Time alarm = never;
    Sessions sessions;
    std::list<End> connects;
    std::list<End> requests;

private:
    cm::Message endpoint() const { return {.source = {address.lid, 100, {}, cm::QpType::rc}}; }

    Time now() const noexcept override { return network_.now; }
    void wake_at(Time time) noexcept override { alarm = time; }
    void watch_peer(uint64_t) noexcept override {}
    void send(const cm::QpAddress&, const cm::Message& message) noexcept override {
        cm::Message::Buffer buffer;
        const std::optional<cm::Message> decoded = cm::decode_datagram(message.encode(buffer));
        if (!decoded) std::abort();
        network_.in_flight.push_back(*decoded);
    }

    Network& network_;
    const std::unique_ptr<Listener> listener_;
};

}  // namespace dapple::verbs::ucm::simulation
