// Feeds ucm's parser and state machine with datagrams, between the steps of two IAs. Whatever they
// are, each end hears a legal sequence of events, and no record outlives its timers.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "tests/managers/simulation.hpp"

namespace {

using namespace dapple;
using namespace dapple::verbs;
using namespace dapple::verbs::ucm::simulation;

void insist(bool condition) {
    if (!condition) std::abort();
}

class Subject {
public:
    void step(FuzzedDataProvider& input) {
        const bool first = input.ConsumeBool();
        Host& host = first ? a_ : b_;
        switch (input.ConsumeIntegralInRange(0, 7)) {
            case 0:
                return take(host, input.ConsumeBytes<std::byte>(input.ConsumeIntegral<uint8_t>()));
            case 1: return deliver(input);
            case 2: host.connect(first ? b_ : a_, listening_port + input.ConsumeBool()); return;
            case 3: return decide(host, input.ConsumeBool());
            case 4:
            case 5: return close(input.ConsumeBool() ? host.connects : host.requests, input);
            case 6: return host.sessions.lose_peer(first ? 2 : 1);
            default:
                network_.now += input.ConsumeIntegral<uint8_t>() * 100ms;
                return host.sessions.advance();
        }
    }

    void finish() {
        for (Host* const host : {&a_, &b_}) {
            for (std::list<End>* const ends : {&host->connects, &host->requests}) {
                for (const End& end : *ends) check_events(end);
                ends->clear();
            }
            while (host->alarm != ucm::never) {
                network_.now = std::max(network_.now, host->alarm);
                host->sessions.advance();
            }
            insist(host->sessions.records() == 0 && !host->sessions.awaits_disconnect_reply());
        }
    }

private:
    static void check_events(const End& end) {
        const std::string& events = end.events;
        insist(events.empty() || events == "F" || events == "E" || events == "ED");
    }

    static void take(Host& host, const std::vector<std::byte>& datagram) {
        if (const auto message = cm::decode_datagram(datagram)) host.sessions.receive(*message);
    }

    // A real message with one byte changed reaches far more states than random bytes do.
    void deliver(FuzzedDataProvider& input) {
        auto& in_flight = network_.in_flight;
        if (in_flight.empty()) return;
        const auto which =
            in_flight.begin() + input.ConsumeIntegralInRange<size_t>(0, in_flight.size() - 1);
        Host& host = which->destination_qpn == 1 ? a_ : b_;
        cm::Message::Buffer buffer;
        const Bytes bytes = which->encode(buffer);
        std::vector datagram(bytes.begin(), bytes.end());
        if (input.ConsumeBool()) in_flight.erase(which);
        if (const auto at = input.ConsumeIntegral<uint8_t>(); at < datagram.size()) {
            datagram[at] = std::byte{input.ConsumeIntegral<uint8_t>()};
        }
        take(host, datagram);
    }

    void decide(Host& host, bool accept) {
        const auto undecided = std::ranges::find_if(
            host.requests, [&](const End& end) { return !decided_.contains(&end); });
        if (undecided == host.requests.end()) return;
        decided_.insert(&*undecided);
        if (!accept) undecided->handshake->reject({});
        if (!accept || !host.accept(*undecided)) undecided->handshake.reset();
    }

    void close(std::list<End>& ends, FuzzedDataProvider& input) {
        if (ends.empty()) return;
        const auto end =
            std::next(ends.begin(), input.ConsumeIntegralInRange<size_t>(0, ends.size() - 1));
        check_events(*end);
        if (end->events == "E" && input.ConsumeBool()) {
            end->handshake->disconnect();
        } else {
            decided_.erase(&*end);
            ends.erase(end);
        }
    }

    Network network_;
    Host a_{network_, 1};
    Host b_{network_, 2};
    std::set<const End*> decided_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    Subject subject;
    while (input.remaining_bytes() != 0) subject.step(input);
    subject.finish();
    return 0;
}
